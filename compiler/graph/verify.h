/* Checks the rules that stage.h and expr.h state, to catch a front end's or a pass's mistake where it is
 * made. */
#pragma once

#include "compiler/graph/graph.h"

/* Checks the order of stages, types, ranks, sizes, the scope of variables, and that a stage holds at most one
 * reduction. A failure is INTERNAL, and names the stage. */
MUST_USE Status graph_verify(const Graph *graph);
