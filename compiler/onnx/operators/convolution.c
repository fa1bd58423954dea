/* Convolution and pooling, over any number of spatial axes. */
#include <inttypes.h>

#include "compiler/onnx/formula.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/reduction.h"
#include "compiler/onnx/window.h"

/* The weights are [filters, channels of one group, kernel...]. */
static Status check_weights(const Node *node, int64_t groups)
{
    const Stage *input = node->inputs[0], *weights = node->inputs[1], *bias = node->inputs[2];
    const Expr *channels = input->shape[1], *filters = weights->shape[0];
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

static Status import_convolution(Node *node)
{
    Stage *input = node->inputs[0], *weights = node->inputs[1], *bias = node->inputs[2];
    int64_t groups = node_integer(node, "group", 1);
    Window window;
    TRY(window_read(node, tuple_from(shape_of(weights), FIRST_SPATIAL_AXIS), &window));
    TRY(check_weights(node, groups));
    Stage *padded = window_pad(node, &window, expr_real(node->pool, dtype_widened(node->type), 0));

    const Expr *filters = weights->shape[0];
    Stage *result =
        node_output(node, 0, node->type, tuple_join(TUPLE(input->shape[0], filters), window.places));
    Tuple vars = node_reduction_vars(node, tuple_from(shape_of(weights), 1));
    const Expr *filter = result->axes[1], *channel = vars.at[0];
    if (groups > 1)
        channel =
            expr_add(expr_mul(expr_div(filter, expr_div_by(filters, groups)), weights->shape[1]), channel);
    Tuple position =
        window_position(&window, tuple_from(axes_of(result), FIRST_SPATIAL_AXIS), tuple_from(vars, 1));
    const Expr *product = expr_mul(read_at(padded, tuple_join(TUPLE(result->axes[0], channel), position)),
                                   read_at(weights, tuple_join(TUPLE(filter), vars)));
    const Expr *sum = reduce_over(EXPR_ADD, product, vars);
    node_define(node, result, bias ? expr_add(sum, read_at(bias, TUPLE(filter))) : sum);
    return OK;
}

/* A pool's result, declared, with the row's kind combined over each window. */
typedef struct {
    Window window;
    Stage *result;
    const Expr *combined;
} Pool;

static Status declare_pool(Node *node, Pool *out_pool)
{
    Tuple kernel;
    Window *window = &out_pool->window;
    TRY(window_read_kernel(node, &kernel));
    TRY(window_read(node, kernel, window));
    Stage *padded =
        window_pad(node, window, identity_of(node->pool, node->row->kind, dtype_widened(node->type)));
    Tuple shape = tuple_join(tuple_part(shape_of(padded), 0, FIRST_SPATIAL_AXIS), window->places);
    out_pool->result = node_output(node, 0, node->type, shape);
    Tuple axes = axes_of(out_pool->result), taps = node_reduction_vars(node, kernel);
    Tuple position = tuple_join(tuple_part(axes, 0, FIRST_SPATIAL_AXIS),
                                window_position(window, tuple_from(axes, FIRST_SPATIAL_AXIS), taps));
    out_pool->combined = reduce_over(node->row->kind, read_at(padded, position), taps);
    return OK;
}

static Status import_max_pool(Node *node)
{
    Pool pool;
    TRY(declare_pool(node, &pool));
    node_define(node, pool.result, pool.combined);
    return OK;
}

/* How many taps count towards the average at `place`. Only windows at an edge have fewer than all. */
static const Expr *count_taps(Node *node, const Window *window, Tuple place)
{
    DType type = dtype_widened(node->type);
    Tuple taps = node_reduction_vars(node, window->kernel);
    bool counts_padding = node_integer(node, "count_include_pad", 0);
    if (expr_is(window_covers(window, window_position(window, place, taps), counts_padding), true))
        return expr_cast(type, tuple_product(node->pool, window->kernel));
    Stage *count = node_helper(node, "count", type, window->places);
    const Expr *is_counted =
        window_covers(window, window_position(window, axes_of(count), taps), counts_padding);
    return read_at(node_define(node, count, reduce_over(EXPR_ADD, expr_cast(type, is_counted), taps)), place);
}

static Status import_average_pool(Node *node)
{
    Pool pool;
    TRY(declare_pool(node, &pool));
    const Expr *count = count_taps(node, &pool.window, tuple_from(axes_of(pool.result), FIRST_SPATIAL_AXIS));
    node_define(node, pool.result, expr_div(pool.combined, count));
    return OK;
}

static Status import_global_pool(Node *node)
{
    Stage *input = node->inputs[0];
    Reduction reduction = {shape_of(input), axes_between(FIRST_SPATIAL_AXIS, input->rank),
                           .keeps_axes = true};
    Reducer reducer = reduction_declare(node, &reduction, NULL, node->type);
    const Expr *element = read_at(input, reducer.position);
    node_define(node, reducer.stage,
                node->row->kind == EXPR_ADD ? reduction_mean(&reduction, &reducer, element)
                                            : reduce_over(node->row->kind, element, reducer.vars));
    return OK;
}

const Operator convolution_operators[] = {
    {"Conv", "FF|F", import_convolution, .attributes = WINDOW_ATTRIBUTES " group:int"},
    {"MaxPool", "N", import_max_pool, WINDOW_ATTRIBUTES " ceil_mode:int storage_order:int", .kind = EXPR_MAX},
    {"AveragePool", "F", import_average_pool, WINDOW_ATTRIBUTES " ceil_mode:int count_include_pad:int",
     .kind = EXPR_ADD},
    {"GlobalMaxPool", "F", import_global_pool, .kind = EXPR_MAX},
    {"GlobalAveragePool", "F", import_global_pool, .kind = EXPR_ADD},
    {0},
};
