/* A call's `gradients`, as further outputs of its graph. */
#pragma once

#include "compiler/function.h"
#include "compiler/graph/graph.h"

MUST_USE Status graph_output_gradients(Graph *graph, Names names);
