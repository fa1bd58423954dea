/* What the files that differentiate stages share. */
#pragma once

#include "compiler/gradient/derivative.h"
#include "compiler/graph/graph.h"

typedef struct {
    Graph *graph;
    int stage_ids;   /* before any gradient was added */
    bool *varies;    /* by id: it follows something whose gradient is wanted */
    Stages *shares;  /* by id: what each reader adds to the stage's gradient */
    const Stage *at; /* the stage being differentiated, for which helpers are named */
} Backward;

/* Adds a stage with those variables as its axes, and gives a load that means the same as `value`. */
const Expr *backward_store(Backward *backward, const char *role, Exprs vars, const Expr *value);

/* Sends the adjoint of an expression, at each of `points`, on to the stages that it loads. */
MUST_USE Status backward_send(Backward *backward, Adjoint adjoint, Exprs points);

/* reductions.c and routines.c. `gradient` is that of the stage. */
MUST_USE Status backward_through_reduction(Backward *backward, Stage *stage, Stage *gradient);
MUST_USE Status backward_through_routine(Backward *backward, Stage *stage, Stage *gradient);

static inline Exprs axes_as_list(const Stage *stage)
{
    return (Exprs){(const Expr **)stage->axes, stage->rank, 0};
}
