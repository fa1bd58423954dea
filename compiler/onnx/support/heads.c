#include "compiler/onnx/support/heads.h"

#include <inttypes.h>

#include "compiler/onnx/support/formula.h"

/* The features of each head in a packed tensor. The node's `attribute` counts the heads. */
static Status heads_width(const Node *node, const Stage *packed, const char *attribute,
                          const Expr **out_width)
{
    TRY(node_expect_rank(packed, 3));
    int64_t heads = node_integer(node, attribute, 0);
    if (heads < 1 || heads > INT32_MAX)
        return node_invalid("the attribute %s must give the number of heads", attribute);
    *out_width = expr_div_by(packed->shape[2], heads);
    if (!node_equal(node, expr_mul_by(*out_width, heads), packed->shape[2]))
        return node_invalid("input \"%s\": %" PRId64 " features do not divide into %" PRId64 " heads",
                            packed->name, graph_value(packed->shape[2]), heads);
    return OK;
}

Status heads_split(Node *node, const char *role, Stage *packed, const char *attribute, Stage **out_split)
{
    const Expr *width = NULL, *heads = expr_index(node->pool, node_integer(node, attribute, 0));
    TRY(heads_width(node, packed, attribute, &width));
    Stage *split =
        node_helper(node, role, packed->type, TUPLE(packed->shape[0], heads, packed->shape[1], width));
    const Expr *const *at = split->axes;
    const Expr *feature = expr_add(expr_mul(at[AXIS_HEAD], width), at[AXIS_FEATURE]);
    *out_split = node_define(node, split, read_at(packed, TUPLE(at[AXIS_BATCH], at[AXIS_POSITION], feature)));
    return OK;
}

Stage *heads_pack(Node *node, const char *role, DType type, Stage *split)
{
    const Expr *const *sizes = split->shape, *width = sizes[AXIS_FEATURE];
    Stage *packed = node_helper(
        node, role, type, TUPLE(sizes[AXIS_BATCH], sizes[AXIS_POSITION], expr_mul(sizes[AXIS_HEAD], width)));
    const Expr *const *at = packed->axes;
    return node_define(node, packed,
                       read_at(split, TUPLE(at[0], expr_div(at[2], width), at[1], expr_mod(at[2], width))));
}

/* A view of keys or values with a head for each of the queries' heads. */
static Status share_heads(Node *node, const char *role, const Expr *heads, Stage **operand)
{
    Stage *shared = *operand;
    if (node_equal(node, shared->shape[AXIS_HEAD], heads))
        return OK;
    int64_t wanted = graph_fix(node->graph, heads), given = graph_fix(node->graph, shared->shape[AXIS_HEAD]);
    if (given == 0 || wanted % given != 0)
        return node_invalid("%" PRId64 " heads of queries cannot share %" PRId64 " of keys and values",
                            wanted, given);
    Stage *view = node_helper(node, role, shared->type, tuple_with(shape_of(shared), AXIS_HEAD, heads));
    const Expr *head = expr_div_by(view->axes[AXIS_HEAD], wanted / given);
    *operand = node_define(node, view, read_at(shared, tuple_with(axes_of(view), AXIS_HEAD, head)));
    return OK;
}

const Expr *heads_scale(DType type, double given, const Expr *width)
{
    if (given != 0)
        return expr_real(width->pool, type, given);
    return formula_reciprocal(expr_unary(EXPR_SQRT, expr_cast(type, width)));
}

Status heads_score(Node *node, Stage *queries, Stage *keys, double scale, Stage **out_scores)
{
    TRY(node_expect_rank(queries, 4));
    TRY(node_expect_rank(keys, 4));
    TRY(share_heads(node, "shared_keys", queries->shape[AXIS_HEAD], &keys));
    const Expr *length = keys->shape[AXIS_POSITION], *width = queries->shape[AXIS_FEATURE];
    TRY(node_expect_shape(node, keys, tuple_with(shape_of(queries), AXIS_POSITION, length)));
    Tuple shape = tuple_with(shape_of(queries), AXIS_FEATURE, length);
    TRY(node_check_shape(node, shape));

    Stage *scores = node_helper(node, "scores", dtype_widened(queries->type), shape);
    Tuple vars = node_reduction_vars(node, TUPLE(width));
    Tuple query = tuple_with(axes_of(scores), AXIS_FEATURE, vars.at[0]);
    Tuple key = tuple_with(query, AXIS_POSITION, scores->axes[AXIS_FEATURE]);
    const Expr *sum = reduce_over(EXPR_ADD, expr_mul(read_at(queries, query), read_at(keys, key)), vars);
    *out_scores = node_define(node, scores, expr_mul(sum, heads_scale(sum->type, scale, width)));
    return OK;
}

Status heads_mix(Node *node, const char *role, Stage *weights, Stage *values, Stage **out_mixed)
{
    TRY(node_expect_rank(values, 4));
    TRY(share_heads(node, "shared_values", weights->shape[AXIS_HEAD], &values));
    const Expr *length = weights->shape[AXIS_FEATURE];
    Tuple shape = tuple_with(shape_of(weights), AXIS_FEATURE, values->shape[AXIS_FEATURE]);
    TRY(node_expect_shape(node, values, tuple_with(shape, AXIS_POSITION, length)));

    Stage *mixed = node_helper(node, role, node->type, shape);
    Tuple vars = node_reduction_vars(node, TUPLE(length));
    const Expr *weight = read_at(weights, tuple_with(axes_of(mixed), AXIS_FEATURE, vars.at[0]));
    const Expr *value = read_at(values, tuple_with(axes_of(mixed), AXIS_POSITION, vars.at[0]));
    *out_mixed = node_define(node, mixed,
                             reduce_over(EXPR_ADD, expr_mul(weight, expr_cast(weight->type, value)), vars));
    return OK;
}
