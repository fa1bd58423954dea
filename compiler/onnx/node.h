/* One ONNX node while it is imported: what an operator reads, and how it adds its stages.
 *
 * Nothing proves an imported load afterwards. So an operator must decide every relation between sizes that
 * its loads rely on, which records a guard, and must pass any index that comes from data to `expr_checked`.
 */
#pragma once

#include "compiler/function.h"
#include "compiler/graph/graph.h"
#include "compiler/graph/walk.h"
#include "compiler/onnx/tuple.h"
#include "proto/onnx.pb-c.h"

/* No tensor has more elements, which leaves room for arithmetic on sizes. */
#define MAX_ELEMENTS (INT64_C(1) << 48)

typedef struct Operator Operator;

typedef struct {
    Graph *graph;
    Arena *arena;
    ExprPool *pool;
    ExprMap *evaluated; /* shared by all nodes: see evaluate.h */
    struct Parts *parts;
    struct Importer *importer;
    SourceFile file;
    int opset;
    Stages turn_counters; /* of the loops that the node lies in */

    const Onnx__Node *proto;
    const Operator *row;
    DType type;      /* of the operands that the row writes in capitals */
    Stage **inputs;  /* NULL where one is left out; any that the row allows may be looked at */
    Stage **outputs; /* for the operator to set */
    int input_count, output_count;
} Node;

/* The importer puts the node's name before these messages. */
#define node_invalid(...) status_error(STATUS_INVALID_ARGUMENT, __VA_ARGS__)
#define node_lacks(...) status_error(STATUS_UNIMPLEMENTED, "not implemented: " __VA_ARGS__)

/* Attributes. Their kinds have been checked against the operator's row. */
const Onnx__Attribute *node_attribute(const Node *node, const char *name); /* NULL if it is absent */
int64_t node_integer(const Node *node, const char *name, int64_t fallback);
double node_real(const Node *node, const char *name, double fallback);
bool node_says(const Node *node, const char *name, const char *text);
const char *attribute_text(Arena *arena, const Onnx__Attribute *attribute);
MUST_USE Status node_require(const Node *node, const char *attribute);

/* Distinct axes of a tensor, both as a list and as a set. */
typedef struct {
    bool is_given; /* by the node, if only as an empty list */
    int count;
    int at[MAX_RANK];
    bool has[MAX_RANK];
} Axes;

/* These check an axis of a tensor of that rank. A negative one counts from the end. */
MUST_USE Status resolve_axis(int64_t given, int rank, int *out_axis);
MUST_USE Status axes_add(Axes *axes, int64_t given, int rank);

/* The attribute "axes". If the node lacks it, `axes` stays as it is. */
MUST_USE Status node_attribute_axes(const Node *node, int rank, Axes *axes);

/* Axes [begin, end). */
Axes axes_between(int begin, int end);

MUST_USE Status check_rank(int64_t rank);
MUST_USE Status node_expect_rank(const Stage *operand, int rank);
MUST_USE Status node_expect_least_rank(const Stage *operand, int rank);

/* Checks that no size is negative, and that there are at most MAX_ELEMENTS. */
MUST_USE Status node_check_shape(const Node *node, Tuple shape);
MUST_USE Status node_expect_shape(const Node *node, const Stage *operand, Tuple shape);

/* Relations between sizes in this request, guarded to stay so. */
bool node_equal(const Node *node, const Expr *a, const Expr *b);
bool node_less(const Node *node, const Expr *a, const Expr *b);
bool node_is(const Node *node, const Expr *size, int64_t value);
bool node_is_negative(const Node *node, const Expr *size);

/* The name of the first output that the model asks for. */
const char *node_name(const Node *node);

/* These declare a stage, for `node_define` to complete. A helper is named OUTPUT.ROLE. With no role, it is
 * the node's first output. */
Stage *node_output(Node *node, int position, DType type, Tuple shape);
Stage *node_helper(Node *node, const char *role, DType type, Tuple shape);
Stage *node_define(Node *node, Stage *stage, const Expr *body);

/* Whether the model asks for that output. */
bool node_wants(const Node *node, int position);

/* A reduction's variable for each extent, named k0, k1... */
Tuple node_reduction_vars(const Node *node, Tuple extents);
const Expr *reduce_over(ExprKind combiner, const Expr *term, Tuple vars);
