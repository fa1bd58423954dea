/* Pooling, over any number of spatial axes. */
#include <inttypes.h>

#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/reduction.h"
#include "compiler/onnx/support/window.h"

/* A pool's result, declared, and an element of the window for each value of `taps`. */
typedef struct {
    Window window;
    Stage *padded, *result;
    Tuple taps;
    const Expr *element;
} Pool;

/* Where a tap lies in the padded input, for the result's element at `axes`. */
static Tuple tap_position(const Pool *pool, Tuple axes, Tuple taps)
{
    return tuple_join(tuple_part(axes, 0, FIRST_SPATIAL_AXIS),
                      window_position(&pool->window, tuple_from(axes, FIRST_SPATIAL_AXIS), taps));
}

static Status declare_pool(Node *node, Pool *out_pool)
{
    Tuple kernel;
    Window *window = &out_pool->window;
    Stage *input = node->inputs[0];
    TRY(window_read_kernel(node, &kernel));
    TRY(window_read(node, kernel, window));
    out_pool->padded =
        window_pad(node, window, input, identity_of(node->pool, node->row->kind, dtype_widened(node->type)));
    Tuple shape = tuple_join(tuple_part(shape_of(input), 0, FIRST_SPATIAL_AXIS), window->places);
    out_pool->result = node_output(node, 0, node->type, shape);
    out_pool->taps = node_reduction_vars(node, kernel);
    out_pool->element =
        read_at(out_pool->padded, tap_position(out_pool, axes_of(out_pool->result), out_pool->taps));
    return OK;
}

/* Renumbers an element of the input as if its spatial axes were stored in the opposite order. */
static const Expr *in_column_major_order(Tuple shape, const Expr *number)
{
    Tuple position = tuple_unravel(shape, number), sizes = shape, turned = position;
    for (int axis = FIRST_SPATIAL_AXIS; axis < shape.count; axis++) {
        sizes.at[axis] = shape.at[shape.count + 1 - axis];
        turned.at[axis] = position.at[shape.count + 1 - axis];
    }
    return tuple_ravel(number->pool, sizes, turned);
}

/* The first element of each window that holds its maximum, numbered within the whole input. */
static void find_maxima(Node *node, const Pool *pool)
{
    Stage *input = node->inputs[0];
    bool is_turned = node_integer(node, "storage_order", 0);
    Tuple shape = shape_of(pool->result), taps = node_reduction_vars(node, pool->window.kernel);
    Stage *found =
        is_turned ? node_helper(node, "found", DTYPE_I64, shape) : node_output(node, 1, DTYPE_I64, shape);
    Tuple position = tap_position(pool, axes_of(found), taps);
    const Expr *element = read_at(pool->padded, position);
    const Expr *is_maximum = expr_and(
        window_covers(&pool->window, tuple_from(position, FIRST_SPATIAL_AXIS), false),
        expr_or(expr_equal(element, read_at(pool->result, axes_of(found))), formula_is_nan(element)));
    for (int axis = FIRST_SPATIAL_AXIS; axis < input->rank; axis++)
        position.at[axis] = expr_sub(position.at[axis], pool->window.axes[axis - FIRST_SPATIAL_AXIS].before);
    stage_mark_searched(read_at(input, axes_of(input)));
    const Expr *number = tuple_ravel(node->pool, shape_of(input), position);
    node_define(node, found,
                reduce_over(EXPR_MIN, expr_select(is_maximum, number, stage_count(input, node->pool)), taps));
    if (is_turned) {
        Stage *turned = node_output(node, 1, DTYPE_I64, shape);
        node_define(node, turned, in_column_major_order(shape_of(input), read_at(found, axes_of(turned))));
    }
}

static Status import_max_pool(Node *node)
{
    Pool pool;
    TRY(declare_pool(node, &pool));
    node_define(node, pool.result, reduce_over(EXPR_MAX, pool.element, pool.taps));
    if (node_wants(node, 1))
        find_maxima(node, &pool);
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
    node_define(node, pool.result, expr_div(reduce_over(EXPR_ADD, pool.element, pool.taps), count));
    return OK;
}

static Status define_norm(Node *node, Stage *result, const Expr *element, Tuple vars)
{
    int64_t order = node_integer(node, "p", 2);
    if (order < 1)
        return node_invalid("p: expected at least 1, got %" PRId64, order);
    const Expr *size = expr_unary(EXPR_ABS, element), *power = number_like(size, (double)order);
    const Expr *term = order == 1   ? size
                       : order == 2 ? formula_square(element)
                                    : expr_binary(EXPR_POW, size, power);
    const Expr *sum = reduce_over(EXPR_ADD, term, vars);
    node_define(node, result,
                order == 1   ? sum
                : order == 2 ? expr_unary(EXPR_SQRT, sum)
                             : expr_binary(EXPR_POW, sum, formula_reciprocal(power)));
    return OK;
}

static Status import_norm_pool(Node *node)
{
    Pool pool;
    TRY(declare_pool(node, &pool));
    return define_norm(node, pool.result, pool.element, pool.taps);
}

static Reduction over_spatial_axes(const Stage *input)
{
    return (Reduction){shape_of(input), axes_between(FIRST_SPATIAL_AXIS, input->rank), .keeps_axes = true};
}

static Status import_global_pool(Node *node)
{
    Reduction reduction = over_spatial_axes(node->inputs[0]);
    Reducer reducer = reduction_declare(node, &reduction, NULL, node->type);
    const Expr *element = read_at(node->inputs[0], reducer.position);
    node_define(node, reducer.stage,
                node->row->kind == EXPR_ADD ? reduction_mean(&reduction, &reducer, element)
                                            : reduce_over(node->row->kind, element, reducer.vars));
    return OK;
}

static Status import_global_norm_pool(Node *node)
{
    Reduction reduction = over_spatial_axes(node->inputs[0]);
    Reducer reducer = reduction_declare(node, &reduction, NULL, node->type);
    return define_norm(node, reducer.stage, read_at(node->inputs[0], reducer.position), reducer.vars);
}

static Status read_unpooled_shape(Node *node, Tuple *out_shape)
{
    Tuple kernel, pooled = shape_of(node->inputs[0]);
    Window window;
    if (node->inputs[2])
        return evaluate_tuple(node, "output_shape", 2, out_shape);
    TRY(window_read_kernel(node, &kernel));
    TRY(window_read_backwards(node, kernel, &window));
    *out_shape = tuple_join(tuple_part(pooled, 0, FIRST_SPATIAL_AXIS), window_sizes(&window));
    return OK;
}

/* The indices number the elements of the whole result. */
static Status import_unpool(Node *node)
{
    Stage *values = node->inputs[0], *indices = node->inputs[1], *scattered = NULL;
    Tuple shape, flat = TUPLE(stage_count(values, node->pool));
    TRY(node_expect_shape(node, indices, shape_of(values)));
    TRY(read_unpooled_shape(node, &shape));
    TRY(node_check_shape(node, shape));
    TRY(compose_reshape(node, &values, values, "values", flat));
    TRY(compose_reshape(node, &indices, indices, "indices", flat));
    Stage *zeros = node_helper(node, "zeros", node->type, TUPLE(tuple_product(node->pool, shape)));
    node_define(node, zeros, expr_index(node->pool, 0));
    TRY(compose(node, &scattered, OPERANDS(zeros, indices, values), "scattered = ScatterElements"));
    return compose_reshape(node, NULL, scattered, "0", shape);
}

const Operator pooling_operators[] = {
    {"MaxPool", "N", import_max_pool, WINDOW_ATTRIBUTES " ceil_mode:int storage_order:int",
     .extra_outputs = 1, .kind = EXPR_MAX},
    {"AveragePool", "F", import_average_pool, WINDOW_ATTRIBUTES " ceil_mode:int count_include_pad:int",
     .kind = EXPR_ADD},
    {"LpPool", "F", import_norm_pool, WINDOW_ATTRIBUTES " ceil_mode:int p:int", .kind = EXPR_ADD},
    {"GlobalMaxPool", "F", import_global_pool, .kind = EXPR_MAX},
    {"GlobalAveragePool", "F", import_global_pool, .kind = EXPR_ADD},
    {"GlobalLpPool", "F", import_global_norm_pool, .attributes = "p:int"},
    {"MaxUnpool", "Fi|i", import_unpool, .attributes = "kernel_shape:ints strides:ints pads:ints"},
    {0},
};
