/* A loop over turns that pass a state on. A turn is imported once: it is a part of its own, which the
 * driver repeats. Only a graph that is differentiated has its loops unrolled. */
#pragma once

#include "compiler/onnx/node.h"

typedef struct {
    Stage *counter;     /* an i64 of no axes, from 0 */
    const Expr *number; /* the same as an index, if `turns` is a size */

    /* For `take_turn` to set */
    Stages state;     /* this turn's, to be replaced by the next's. Shapes may change, but not types */
    Stages rows;      /* its outputs, each of one shape in all turns */
    Stage *condition; /* if set, one bool, and this turn is the last unless it is true */
} Turn;

typedef struct {
    const Expr *turns; /* the most that it takes: a size, or an i64 that is read from data */
    Stages state;      /* before the first turn, and afterwards after the last */
    int row_count;
    /* May be called more than once. It may read any earlier stage, so compute what does not depend on the
     * state before the loop. */
    Status (*take_turn)(Node *node, Turn *turn, void *context);
    void *context;
    Onnx__Value **declared_rows; /* may be NULL; for when there is no turn, and only a run could tell */

    Stages stacks; /* afterwards: each row of all turns, along a new first axis */
} Recurrence;

MUST_USE Status recurrence_import(Node *node, Recurrence *recurrence);
