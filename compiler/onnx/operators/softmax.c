/* Softmax and its relatives. Helper stages leave out the axes that they reduce. */
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/reduction.h"

/* The stages that Softmax and LogSoftmax share. */
typedef struct {
    Reduction rows;
    Stage *largest, *exponentials, *total;
} Exponentials;

static const Expr *less_largest(const Node *node, const Exponentials *parts, Tuple position)
{
    return expr_sub(read_at(node->inputs[0], position),
                    reduction_read(&parts->rows, parts->largest, position));
}

/* Before opset 13, every axis from `axis` on counts as one. */
static Status read_axes(const Node *node, Axes *out_axes)
{
    bool flattens = node->opset < 13;
    int rank = node->inputs[0]->rank, axis = 0;
    TRY(resolve_axis(node_integer(node, "axis", flattens ? 1 : -1), rank, &axis));
    *out_axes = axes_between(axis, flattens ? rank : axis + 1);
    return OK;
}

static Status add_exponentials(Node *node, Exponentials *out_parts)
{
    Stage *input = node->inputs[0];
    Exponentials parts = {.rows = {shape_of(input)}};
    TRY(read_axes(node, &parts.rows.axes));
    parts.largest = reduction_stage(node, &parts.rows, "max", EXPR_MAX, input);
    parts.largest->cancels_out = true;
    parts.exponentials = node_helper(node, "exp", dtype_widened(node->type), shape_of(input));
    node_define(node, parts.exponentials,
                expr_unary(EXPR_EXP, less_largest(node, &parts, axes_of(parts.exponentials))));
    parts.total = reduction_stage(node, &parts.rows, "sum", EXPR_ADD, parts.exponentials);
    *out_parts = parts;
    return OK;
}

static Status import_softmax(Node *node)
{
    Exponentials parts;
    TRY(add_exponentials(node, &parts));
    Stage *result = node_output(node, 0, node->type, parts.rows.shape);
    const Expr *total = reduction_read(&parts.rows, parts.total, axes_of(result));
    const Expr *share = expr_div(expr_real(node->pool, total->type, 1), total); /* one division for a row */
    node_define(node, result, expr_mul(read_at(parts.exponentials, axes_of(result)), share));
    return OK;
}

static Status import_log_softmax(Node *node)
{
    Exponentials parts;
    TRY(add_exponentials(node, &parts));
    Stage *logarithm = node_helper(node, "log", parts.total->type, shape_of(parts.total));
    node_define(node, logarithm, expr_unary(EXPR_LOG, read_at(parts.total, axes_of(logarithm))));
    Stage *result = node_output(node, 0, node->type, parts.rows.shape);
    const Expr *shifted = less_largest(node, &parts, axes_of(result));
    node_define(node, result, expr_sub(shifted, reduction_read(&parts.rows, logarithm, axes_of(result))));
    return OK;
}

static Status import_hardmax(Node *node)
{
    Stage *input = node->inputs[0], *best = NULL;
    Axes axes;
    TRY(read_axes(node, &axes));
    int axis = axes.at[0], end = axis + axes.count;
    const Expr *length = tuple_product(node->pool, tuple_part(shape_of(input), axis, end));
    if (node_is(node, length, 0))
        return compose(node, NULL, OPERANDS(input), "0 = Identity");
    Tuple shape = tuple_join(tuple_part(shape_of(input), 0, axis), tuple_from(shape_of(input), end));
    TRY(compose_reshape(node, &best, input, "rows", tuple_inserting(shape, axis, length)));
    TRY(compose(node, &best, OPERANDS(best), "best = ArgMax axis=%d keepdims=0", axis));
    Stage *result = node_output(node, 0, node->type, shape_of(input));
    const Expr *place = expr_index(node->pool, 0);
    for (int i = axis; i < end; i++)
        place = expr_add(expr_mul(place, result->shape[i]), result->axes[i]);
    Tuple row = tuple_join(tuple_part(axes_of(result), 0, axis), tuple_from(axes_of(result), end));
    node_define(node, result, expr_equal(read_at(best, row), place));
    return OK;
}

const Operator softmax_operators[] = {
    {"Softmax", "F", import_softmax, .attributes = "axis:int"},
    {"LogSoftmax", "F", import_log_softmax, .attributes = "axis:int"},
    {"Hardmax", "F", import_hardmax, .attributes = "axis:int"},
    {0},
};
