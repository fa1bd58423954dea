/* Puts in device memory every constant that a plan's runs read: weights, literals and prepared buffers. */
#pragma once

#include "backends/worker/loaded_plan.h"

/* Sets the plan's `constants`, and their `addresses`. The plan's kernels must be loaded. */
MUST_USE Status prepare_constants(Store *store, const LoadCommand *command, LoadedPlan *loaded);
