/* A stage is one tensor of a function: an input, a constant, an expression of its own indices, or the result
 * of a call to a routine. */
#pragma once

#include "common/tensor.h"
#include "compiler/graph/expr.h"

typedef enum { STAGE_INPUT, STAGE_CONSTANT, STAGE_COMPUTED, STAGE_RESULT } StageKind;

typedef struct RoutineCall RoutineCall;

struct Stage {
    StageKind kind;
    const char *name; /* unique in the graph */
    int id;           /* dense, and never reused */
    int node;         /* the ONNX node or statement that it came from */
    ExprPool *pool;
    DType type;
    int rank;
    const Expr *shape[MAX_RANK];      /* sizes: indices over dimensions alone */
    const Expr *axes[MAX_RANK];       /* a variable for each */
    const char *size_names[MAX_RANK]; /* where a signature gives them; for schedules */

    /* The shape in which the caller sees an input or output, if it has the same elements on other axes. */
    const Exprs *outer_shape;

    /* COMPUTED. It holds at most one REDUCE, which is evaluated even if it stands under a SELECT. */
    const Expr *body;
    RoutineCall *call; /* RESULT */

    /* A CONSTANT's elements, and those of a small INPUT. They may be unaligned. */
    const void *data;
    bool is_opaque; /* a constant whose value must stay out of kernels' source */
    bool is_pinned; /* an input whose values decided a size */
    /* NULL, or for each element of a small i64 input: NULL, or the dimension or constant that it must be. */
    const Expr **element_sizes;

    bool is_operand;  /* of a routine */
    bool is_searched; /* see `stage_mark_searched` */
    bool is_watched;  /* a subgraph's tensor, which the check of numerics may have to name */
    bool cancels_out; /* it makes no difference to the end result, so no gradient need pass through it */
};

typedef LIST(Stage *) Stages;

/* The product of the shape. */
const Expr *stage_count(const Stage *stage, ExprPool *pool);

/* Its `outer_shape`, or else its own. */
Exprs stage_outer_shape(const Stage *stage);

/* Its REDUCE node, or NULL. */
const Expr *stage_reduction(const Stage *stage);

/* A computed stage's body at those indices. */
const Expr *stage_body_at(const Stage *stage, const Expr *const *indices);

/* Whether putting a stage's body in place of a reader's loads could nest divisions beyond MAX_DIVISIONS. */
bool stage_nests_too_deep(const Stage *stage, const Stage *reader);

/* A load, widened to the type that arithmetic uses. */
const Expr *stage_read(Stage *stage, const Expr *const *indices);

/* A search for an extreme reads each value twice, and must get the same bits both times, which arithmetic
 * repeated in two kernels need not give. If `value` is only an element of a stage, this sees to it that what
 * stands behind that element is stored, and returns true. */
bool stage_mark_searched(const Expr *value);

/* Arithmetic on amounts of memory. A constant result sticks at a size that no machine has, and never wraps.
 */
const Expr *size_add(const Expr *a, const Expr *b);
const Expr *size_multiply(const Expr *a, const Expr *b);

/* The distinct loads of `source` in an expression. */
Exprs expr_loads_of(const Expr *expr, const Stage *source);
