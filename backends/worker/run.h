/* One run of a loaded plan, perhaps repeated and timed. */
#pragma once

#include "backends/worker/loaded_plan.h"

/* `region` is the command's, mapped. Adds the times that the command asks for to `reply`. */
MUST_USE Status run_plan(Arena *arena, DeviceContext *context, LoadedPlan *loaded, const RunCommand *command,
                         const SharedMemory *region, WorkerReply *reply);
