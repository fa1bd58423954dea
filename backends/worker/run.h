/* One run of a loaded plan, perhaps repeated and timed. */
#pragma once

#include "backends/worker/kept_buffers.h"
#include "backends/worker/loaded_plan.h"

/* What a run needs of the workspace, apart from scratch. */
int64_t run_buffer_bytes(const Plan *plan, const int64_t *sizes, Checks checks);

/* Runs on the device of `kept`. `region` is the command's, mapped. Adds to `reply` the times that the command
 * asks for, and where it paused. */
MUST_USE Status run_plan(Arena *arena, KeptBuffers *kept, LoadedPlan *loaded, const RunCommand *command,
                         const SharedMemory *region, WorkerReply *reply);
