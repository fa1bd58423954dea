/* The proof that lets several requests run as one batch. */
#pragma once

#include "compiler/function.h"
#include "compiler/graph/graph.h"

/* For a graph as it was imported, with a `batch`. Proves that whenever a batch passes the guards, so does any
 * part of it, down to one row; and that row r of every output is a function of row r of the batched inputs
 * and of the other inputs, the same function for every r and every size of batch.
 *
 * UNIMPLEMENTED, with the obstacle, means only that no proof was found. */
MUST_USE Status graph_prove_rows(Graph *graph, InputSet batched);
