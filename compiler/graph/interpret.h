/* The reference interpreter: it computes each stage one element at a time, straight from its definition. It
 * is slow, and is what generated kernels are tested against. */
#pragma once

#include "compiler/graph/graph.h"

/* `inputs` and `out_outputs` are in the graph's order; the outputs' data lives in its arena. The inputs may
 * have any shapes that pass the guards. A checked index that is out of range is INVALID_ARGUMENT. A load that
 * is out of range is INTERNAL, since a front end should have ruled it out. */
MUST_USE Status graph_interpret(Graph *graph, const Tensor *inputs, Tensor *out_outputs);

/* The tensor lasts only for the call. A failure ends the run. */
typedef struct {
    Status (*see)(void *context, ValueLabel label, const Tensor *tensor);
    void *context;
} ValueObserver;

/* The same for whole networks, and only for the request that the graph was imported for. It shows the graph's
 * `values` in order, and frees each stage after its last use. Sums of f32 are kept in f64, since a long one
 * taken in order would be worse than the kernels that it judges. */
MUST_USE Status graph_interpret_values(Graph *graph, const Tensor *inputs, ValueObserver observer,
                                       Tensor *out_outputs);
