/* Turns a resolved and typed op into stages, for one request.
 *
 * The first error is kept, and later steps give zeros of the right type, so that they need not check. */
#pragma once

#include "compiler/graph/walk.h"
#include "compiler/lang/syntax.h"

typedef struct {
    Graph *graph;
    Status failure;
    Stages operands; /* in a call by another function, what stands for each input */

    /* The sizes that `...` stands for. Within the op they are one axis, of their product. */
    Exprs rest_shape;
    const Expr *rest_size;

    /* Where the node being built stands */
    const char *tensor;      /* the one being defined */
    Exprs vars;              /* outermost first */
    Exprs facts;             /* the conditions under which it is evaluated, outermost first */
    bool can_keep_reduction; /* the next unconditional one stays in the tensor's own stage */

    /* No index built so far overflows while each dimension is at most this, or its present value. */
    int64_t dim_limit;
    ExprMap magnitudes; /* under that limit */
} Builder;

/* lang.c: parses the file, and resolves one op. */
MUST_USE Status load_op(Arena *arena, const SourceFile *file, const char *name, Op **out_op);

/* bind.c: gives the signature's symbols their values. With no operands, it adds the inputs to the graph. */
MUST_USE Status bind_call(Builder *builder, const Op *op, const FunctionCall *call);
/* An input's axis takes its size's name, unless another axis has that size too. */
void name_axes(const Declaration *input, int rank, const char **out_names);

/* build_op.c */
MUST_USE Status build_op(Builder *builder, const Op *op);
const Expr *build_axis_size(Builder *builder, const Node *node);
/* For an output that has too many axes once `...` is written out. */
MUST_USE Status refuse_rank(const Declaration *output);

/* build_kernel.c. The choice is NULL where the op's body is to be used. */
MUST_USE Status choose_kernel(const Graph *graph, const Op *op, const Kernel **out_kernel);
void build_kernel(Builder *builder, const Op *op, const Kernel *kernel);

/* build_value.c. `type` is the node's own, or one that a weak node takes. */
const Expr *build_value(Builder *builder, const Node *node, DType type);
const Expr *build_name(Builder *builder, Symbol *symbol, DType type);
const Expr *build_fail(Builder *builder, DType type, Status failure);
/* With `fact` known to hold. */
const Expr *build_assuming(Builder *builder, const Expr *fact, const Node *node, DType type);

/* build_read.c */
const Expr *build_read(Builder *builder, const Node *read);
const Expr *build_pad(Builder *builder, const Node *pad);

/* build_reduction.c */
const Expr *build_reduction(Builder *builder, const Node *node, DType type);
/* Brings an index into scope. */
const Expr *build_var(Builder *builder, const Node *index, const Expr *extent);
/* Fails if `body` is too much for one stage. */
void check_operation_count(Builder *builder, const Node *node, const Expr *body);
/* Adds a stage that has one axis for each of `vars`. */
Stage *build_stage(Builder *builder, const char *name, DType type, Exprs vars, const Expr *body);

/* build_size.c */
Builder builder_start(Graph *graph);
/* Records the guards that rule out overflow, and gives up the first error. */
MUST_USE Status builder_finish(Builder *builder);
/* Fails if `kind` applied to these could overflow. Passes anything but indices. */
void check_overflow(Builder *builder, const Node *node, ExprKind kind, const Expr *a, const Expr *b);
/* For a node that mentions no index or tensor. Whatever is not index arithmetic is worked out for this
 * request, under guards, so a size is always an index. */
const Expr *build_size(Builder *builder, const Node *node);
bool build_decision(Builder *builder, const Node *condition);
