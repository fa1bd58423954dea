/* Cuts a graph for a dump. Each piece computes a few megabytes of the nodes' values, which can then be sent
 * on, and their slots used again. */
#pragma once

#include "compiler/segment/cut.h"

/* As `cut_graph`, for one that has `values`. A step that fails sends nothing, so if `any_may_fail`, each node
 * starts one. */
MUST_USE Status cut_in_steps(Graph *graph, const int *node_sites, bool any_may_fail, Cut *out_cut);

/* Says where each value will be. The pieces must not have been scheduled yet. */
Dump steps_describe(const Cut *cut, const Piece *pieces);
