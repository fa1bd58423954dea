/* Puts in device memory every constant that a plan's runs read: weights, literals and prepared buffers. */
#pragma once

#include "backends/worker/loaded_plan.h"

/* Sets the plan's `constants`, and their `addresses`. The plan's kernels must be loaded. Asked to yield, it
 * makes at least one of them and may leave the plan unfinished. */
MUST_USE Status prepare_constants(Store *store, const LoadCommand *command, LoadedPlan *loaded);
