#include "compiler/onnx/support/convolve.h"

#include <inttypes.h>

Status convolve_check_weights(const Node *node, const Stage *weights, const Stage *bias)
{
    int64_t groups = node_integer(node, "group", 1);
    const Expr *channels = node->inputs[0]->shape[1], *filters = weights->shape[0];
    if (groups < 1 || groups > MAX_ELEMENTS || !node_is(node, expr_mod_by(channels, groups), 0) ||
        !node_is(node, expr_mod_by(filters, groups), 0))
        return node_invalid("%" PRId64 " channels and %" PRId64 " filters do not divide into %" PRId64
                            " groups",
                            graph_value(channels), graph_value(filters), groups);
    Tuple kernel;
    TRY(window_read_kernel(node, &kernel));
    if (kernel.count == 0)
        kernel = tuple_from(shape_of(weights), FIRST_SPATIAL_AXIS);
    TRY(node_expect_shape(node, weights, tuple_join(TUPLE(filters, expr_div_by(channels, groups)), kernel)));
    return bias ? node_expect_shape(node, bias, TUPLE(filters)) : OK;
}

const Expr *convolve_channel(const Node *node, const Stage *weights, const Expr *filter, const Expr *within)
{
    int64_t groups = node_integer(node, "group", 1);
    const Expr *group = expr_div(filter, expr_div_by(weights->shape[0], groups));
    return groups > 1 ? expr_add(expr_mul(group, weights->shape[1]), within) : within;
}

Status convolve(Node *node, Stage *input, Stage *weights, Stage *bias, const char *role, Stage **out_result)
{
    Window window;
    TRY(window_read(node, tuple_from(shape_of(weights), FIRST_SPATIAL_AXIS), &window));
    TRY(convolve_check_weights(node, weights, bias));
    Stage *padded = window_pad(node, &window, input, expr_real(node->pool, dtype_widened(input->type), 0));

    Stage *result = node_helper(node, role, input->type,
                                tuple_join(TUPLE(input->shape[0], weights->shape[0]), window.places));
    Tuple vars = node_reduction_vars(node, tuple_from(shape_of(weights), 1));
    const Expr *filter = result->axes[1], *channel = convolve_channel(node, weights, filter, vars.at[0]);
    Tuple position =
        window_position(&window, tuple_from(axes_of(result), FIRST_SPATIAL_AXIS), tuple_from(vars, 1));
    const Expr *product = expr_mul(read_at(padded, tuple_join(TUPLE(result->axes[0], channel), position)),
                                   read_at(weights, tuple_join(TUPLE(filter), vars)));
    const Expr *sum = reduce_over(EXPR_ADD, product, vars);
    *out_result = node_define(node, result, bias ? expr_add(sum, read_at(bias, TUPLE(filter))) : sum);
    return OK;
}
