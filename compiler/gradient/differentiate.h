/* Reverse-mode differentiation. It reads imported stages and adds more, so it knows no operator, and what it
 * makes is scheduled like any other function. */
#pragma once

#include "compiler/graph/graph.h"

/* Adds, for each of `wanted`, the gradient of the sum of `result`'s elements: a stage of the same shape, in
 * the widened type. It is zero where nothing but integers or steps lie between. All must be floats. */
MUST_USE Status graph_differentiate(Graph *graph, Stage *result, Stages wanted, Stage **out_gradients);
