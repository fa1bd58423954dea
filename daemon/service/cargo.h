/* An execution's tensors: those that travel in its region, and those that are kept on its device. */
#pragma once

#include "daemon/service/execution.h"

/* Takes a use of each input that is a kept tensor. */
MUST_USE Status cargo_hold_kept_inputs(Execution *execution);

/* Once there is a plan: names the outputs that will be kept, takes a region, and copies the inputs to it. */
MUST_USE Status cargo_load(Execution *execution);

/* For a `RunCommand`. */
const KeptBuffer *cargo_kept_buffers(const Execution *execution);

/* It uses nothing in the call's arena, so it may follow the reply. */
void cargo_release(const Execution *execution);
