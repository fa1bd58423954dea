/* Our own routines. Each takes a `result` from `graph_declare`, and adds it to the graph. Their answers do
 * not depend on the device or on how many threads it has. */
#pragma once

#include "compiler/graph/procedure.h"

/* At each point of `vars`, in row-major order, the result's element at `position` takes `value`. */
struct Scatter {
    /* What the result starts as. NULL promises that exactly one point reaches each element. */
    Stage *base;
    int var_count;
    const Expr *vars[MAX_RANK];
    const Expr *position[MAX_RANK]; /* in range, or checked against an axis that is not empty */
    const Expr *value;
    bool combines; /* with what is there, by `combiner`, and does not replace it */
    ExprKind combiner;
};

void graph_scatter(Graph *graph, Stage *result, const Scatter *scatter);

/* Running totals along an axis, each of which includes its own term. Floats are combined strictly in order.
 */
struct Scan {
    const Expr *term; /* over the result's axes, and of its type */
    ExprKind combiner;
    int axis;
    bool from_end;
};

void graph_scan(Graph *graph, Stage *result, Scan scan);

/* A stable sort along `axis`, in which NaN is the greatest. The axes before it are independent rows. One
 * more may follow, and then a key is a list, of which the first element counts most. */
typedef struct {
    Stage *keys;
    int axis;
    bool is_descending;
    const Expr *wanted; /* a size: how many places, from the first, will be read */
} Sort;

/* The result is i64, with the keys' axes up to `axis`. Each wanted place holds the index of its key. */
void graph_sort(Graph *graph, Stage *result, Sort sort);

/* Whether a sort takes two elements to differ. */
const Expr *sort_tells_apart(const Expr *a, const Expr *b);

/* Makes each square matrix in the last two axes triangular, by steps that keep its determinant. The result
 * has their widened type and a spare row after each, and only its diagonals are of use. */
void graph_eliminate(Graph *graph, Stage *result, Stage *matrices);

/* Along the last axis, takes each eligible candidate in turn unless it clashes with one that was taken. */
typedef struct {
    const Expr *candidate, *rival; /* variables along that axis, for the two conditions to use */
    const Expr *is_eligible, *clashes;
    const Expr *most; /* an i64: how many to take */
} Suppression;

/* The result is i64. Each row lists those that were taken, and then holds -1. */
void graph_suppress(Graph *graph, Stage *result, Suppression suppression);
