/* A function as stages, built for one request and valid for all that pass its guards. */
#pragma once

#include "compiler/graph/stage.h"
#include "compiler/graph/values.h"

/* One computed stage can be several outputs, and an input or constant can be one too. */
typedef struct {
    const char *name;
    Stage *stage;
} GraphOutput;

typedef struct {
    const char *name;
    const Expr *size;
} NamedSize;

typedef struct {
    Arena *arena;
    ExprPool *pool;
    const char *name;
    const char *kernel_target; /* whose hand-written kernels win over ops' bodies; NULL for none */
    const char **node_targets; /* if set, the `kernel_target` for each node, by its number */
    Stages stages;             /* each after those it reads */
    Stages inputs;
    LIST(GraphOutput) outputs;
    LIST(NamedSize) sizes; /* what a schedule's `when` may mention */
    Exprs dims;
    const Expr *batch;  /* among the dims; NULL unless the call is a batch */
    Exprs fixed_dims;   /* of an earlier import of the same call; here they are constants */
    Exprs guards;       /* conditions on dimensions that the graph relies on */
    int node;           /* given to new stages; a front end advances it */
    NodeValues *values; /* NULL unless it is for a dump */
    int stage_ids, unnamed_dims;
    struct NameSet *names;
    bool is_differentiated; /* set before the import: ops' bodies then win over their kernels */
    bool watches_subgraphs; /* see `Stage.is_watched` */
} Graph;

Graph *graph_new(Arena *arena, const char *name);

/* The size for an input's axis that has `value` in this request. Within a graph, one name with one value is
 * one size; `name` may be NULL. Sizes 0 and 1 become constants, and any other a dimension of at least 2, so
 * that broadcasting needs no further guards. */
const Expr *graph_dim(Graph *graph, const char *name, int64_t value);

/* The size for the first axis of a batched input. It may be as low as 1, so whatever would differ for a
 * single row needs a guard. */
const Expr *graph_batch(Graph *graph, int64_t value);

/* These add a stage. A name that is taken gets a suffix. Axes are called i0, i1... unless `axis_names` is
 * given. Each size of an input is a constant or comes from `graph_dim`. */
Stage *graph_input(Graph *graph, const Tensor *tensor, const Expr *const *shape,
                   const char *const *axis_names);
Stage *graph_constant(Graph *graph, const Tensor *tensor);

/* A computed stage is made in two steps, since its body needs its axes. It joins the graph at the second, so
 * the stages that it reads may be made in between. The body is cast to the stage's type. */
Stage *graph_declare(Graph *graph, const char *name, DType type, int rank, const Expr *const *shape,
                     const char *const *axis_names);
void graph_define(Graph *graph, Stage *stage, const Expr *body);

void graph_output(Graph *graph, const char *name, Stage *stage);
bool graph_is_output(const Graph *graph, const Stage *stage);

/* Why all of a stage must be in memory at once, and why it cannot be inlined, as in "is an output". NULL
 * where a schedule is free to choose. */
const char *graph_why_whole(const Graph *graph, const Stage *stage);
const char *graph_why_stored(const Graph *graph, const Stage *stage);

/* The value of a size in the request being planned. Whatever relies on it for correctness needs a guard. */
int64_t graph_value(const Expr *size);

/* Whether a condition on sizes holds in this request. Records the guard that keeps the answer true. */
bool graph_decide(Graph *graph, const Expr *condition);

/* The value of a size, guarded to stay so. */
int64_t graph_fix(Graph *graph, const Expr *size);

/* Whether a condition holds for every request that passes the guards, wherever `facts` hold. */
bool graph_prove(const Graph *graph, const Expr *condition, const Expr *const *facts, int fact_count);

/* The stage of that name, or NULL. */
Stage *graph_find(const Graph *graph, const char *name);
