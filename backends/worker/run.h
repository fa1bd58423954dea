/* One run of a loaded plan, perhaps repeated and timed. */
#pragma once

#include "backends/worker/kept_buffers.h"
#include "backends/worker/loaded_plan.h"

/* Runs on the device of `kept`. `region` is the command's, mapped. Adds to `reply` the times that the command
 * asks for, and where it paused. */
MUST_USE Status run_plan(Arena *arena, KeptBuffers *kept, LoadedPlan *loaded, const RunCommand *command,
                         const SharedMemory *region, WorkerReply *reply);
