/* An execution's tensors: those that travel in its region, and those that are kept on its device. */
#pragma once

#include "daemon/service/execution.h"

/* Takes a use of each input that is a kept tensor. */
MUST_USE Status cargo_hold_kept_inputs(Execution *execution);

/* For each new program: names the outputs that will be kept, and finds each tensor a place in a region. */
MUST_USE Status cargo_lay_out(Execution *execution);

/* Then takes such a region, with what is carried in it, and the inputs but for those that have routes. */
MUST_USE Status cargo_load(Execution *execution);

/* Finds a place past all that the region holds, which may move. */
MUST_USE Status cargo_extend(Execution *execution, int64_t bytes, int64_t *out_offset);

/* With its data in the region. */
Tensor cargo_input(const Execution *execution, int place);

/* Its data is in the region, until a later segment takes its slot. */
Tensor cargo_segment_output(const Execution *execution, int segment, int output);

/* It uses nothing in the call's arena, so it may follow the reply. */
void cargo_release(const Execution *execution);
