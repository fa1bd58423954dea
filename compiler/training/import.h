/* A step of training as a graph. */
#pragma once

#include "compiler/lang/lang.h"
#include "compiler/segment/cut.h"
#include "compiler/training/step.h"

/* Builds it in an empty graph. The call has all the inputs that step.h lists. The last `*out_summed_count`
 * outputs are those to be summed over devices. */
MUST_USE Status training_import(Graph *graph, const FunctionCall *call, TrainingStep step,
                                OpSchedules *schedules, int *out_summed_count);

/* Into the fewest pieces such that none reads one of those outputs that it makes itself. */
MUST_USE Status training_cut(Graph *graph, int summed_count, Cut *out_cut);
