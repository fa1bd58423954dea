/* Convolution and its transpose, over any number of spatial axes. */
#include <inttypes.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/convolve.h"
#include "compiler/onnx/support/formula.h"

static Status import_convolution(Node *node)
{
    return convolve(node, node->inputs[0], node->inputs[1], node->inputs[2], NULL, &node->outputs[0]);
}

/* The taps and places that land on one element of what a window slides over. There is one for each value of
 * `vars` at which `lands` holds. */
typedef struct {
    Tuple vars, tap, place;
    const Expr *lands;
} Landings;

/* Only one tap in each stride can land on an element, so the others are not tried. Dilation spoils that. */
static Landings find_landings(const Node *node, const Window *window, Tuple element)
{
    Tuple tries = window->kernel;
    for (int i = 0; i < tries.count; i++)
        if (window->axes[i].dilation == 1)
            tries.at[i] = expr_ceil_div_by(tries.at[i], window->axes[i].stride);
    Landings landings = {.vars = node_reduction_vars(node, tries), .lands = expr_bool(node->pool, true)};
    for (int i = 0; i < tries.count; i++) {
        const WindowAxis *axis = &window->axes[i];
        const Expr *position = expr_add(element.at[i], axis->before), *tap = landings.vars.at[i];
        if (axis->dilation == 1)
            tap = expr_add(expr_mul_by(tap, axis->stride), expr_mod_by(position, axis->stride));
        const Expr *start = expr_sub(position, expr_mul_by(tap, axis->dilation));
        const Expr *place = expr_div_by(start, axis->stride);
        if (axis->dilation == 1)
            place = expr_sub(expr_div_by(position, axis->stride), landings.vars.at[i]);
        const Expr *lands = axis->dilation == 1
                                ? expr_less(tap, window->kernel.at[i])
                                : expr_equal(expr_mod_by(start, axis->stride), expr_index(node->pool, 0));
        landings.lands =
            expr_and(landings.lands, expr_and(lands, expr_in_range(place, window->places.at[i])));
        tuple_push(&landings.tap, tap);
        tuple_push(&landings.place, place);
    }
    return landings;
}

static const Expr *sum_landings(const Landings *landings, const Expr *term)
{
    return reduce_over(EXPR_ADD, expr_select(landings->lands, term, number_like(term, 0)), landings->vars);
}

/* The weights are [channels, filters of one group, kernel...]. */
static Status check_transposed_weights(const Node *node, int64_t groups)
{
    const Stage *weights = node->inputs[1], *bias = node->inputs[2];
    const Expr *channels = node->inputs[0]->shape[1];
    if (groups < 1 || groups > INT32_MAX || !node_is(node, expr_mod_by(channels, groups), 0))
        return node_invalid("%" PRId64 " channels do not divide into %" PRId64 " groups",
                            graph_value(channels), groups);
    Tuple kernel;
    TRY(window_read_kernel(node, &kernel));
    if (kernel.count == 0)
        kernel = tuple_from(shape_of(weights), FIRST_SPATIAL_AXIS);
    TRY(check_rank(3 + 2 * kernel.count));
    TRY(node_expect_shape(node, weights, tuple_join(TUPLE(channels, weights->shape[1]), kernel)));
    return bias ? node_expect_shape(node, bias, TUPLE(expr_mul_by(weights->shape[1], groups))) : OK;
}

/* What each tap gives from each place: [batch, groups, kernel..., filters of one group, places...]. */
static Stage *multiply_taps(Node *node, const Window *window, int64_t groups)
{
    Stage *input = node->inputs[0], *weights = node->inputs[1];
    Tuple outer = tuple_join(TUPLE(input->shape[0], expr_index(node->pool, groups)), window->kernel);
    Stage *columns = node_helper(node, "columns", dtype_widened(node->type),
                                 tuple_join(outer, tuple_join(TUPLE(weights->shape[1]), window->places)));
    Tuple axes = axes_of(columns),
          vars = node_reduction_vars(node, TUPLE(expr_div_by(input->shape[1], groups)));
    const Expr *channel = expr_add(expr_mul(axes.at[1], vars.at[0]->extent), vars.at[0]);
    Tuple in_input = tuple_join(TUPLE(axes.at[0], channel), tuple_from(axes, outer.count + 1));
    Tuple in_weights = tuple_join(TUPLE(channel, axes.at[outer.count]), tuple_part(axes, 2, outer.count));
    return node_define(
        node, columns,
        reduce_over(EXPR_ADD, expr_mul(read_at(input, in_input), read_at(weights, in_weights)), vars));
}

/* A dense product over the channels, whose results are then summed where they land. Neither step meets the
 * zeros that a stride would put between the input's elements. */
static Status import_transposed_convolution(Node *node)
{
    Stage *weights = node->inputs[1], *bias = node->inputs[2];
    int64_t groups = node_integer(node, "group", 1);
    Window window;
    TRY(window_read_backwards(node, tuple_from(shape_of(weights), FIRST_SPATIAL_AXIS), &window));
    TRY(check_transposed_weights(node, groups));
    Stage *columns = multiply_taps(node, &window, groups);

    Tuple outer = TUPLE(columns->shape[0], expr_mul_by(weights->shape[1], groups));
    Stage *result = node_output(node, 0, node->type, tuple_join(outer, window_sizes(&window)));
    Landings landings = find_landings(node, &window, tuple_from(axes_of(result), FIRST_SPATIAL_AXIS));
    Tuple filter = tuple_unravel(TUPLE(columns->shape[1], weights->shape[1]), result->axes[1]);
    Tuple position = tuple_join(tuple_join(TUPLE(result->axes[0], filter.at[0]), landings.tap),
                                tuple_join(TUPLE(filter.at[1]), landings.place));
    const Expr *sum = sum_landings(&landings, read_at(columns, position));
    node_define(node, result, bias ? expr_add(sum, read_at(bias, TUPLE(result->axes[1]))) : sum);
    return OK;
}

/* The columns are [batch, channels * taps, places]. */
static Status import_columns_to_image(Node *node)
{
    Stage *columns = node->inputs[0];
    Tuple sizes, kernel;
    Window window;
    TRY(evaluate_tuple(node, "image_shape", 1, &sizes));
    TRY(evaluate_tuple(node, "block_shape", 2, &kernel));
    TRY(check_rank(FIRST_SPATIAL_AXIS + sizes.count));
    TRY(node_check_shape(node, sizes));
    TRY(node_check_shape(node, kernel));
    TRY(window_lay(node, sizes, kernel, &window));
    if (columns->rank != 3)
        return node_invalid("expected columns of 3 axes, got %d", columns->rank);
    const Expr *taps = tuple_product(node->pool, kernel), *channels = expr_div(columns->shape[1], taps);
    TRY(node_expect_shape(
        node, columns,
        TUPLE(columns->shape[0], expr_mul(channels, taps), tuple_product(node->pool, window.places))));

    Stage *result = node_output(node, 0, node->type, tuple_join(TUPLE(columns->shape[0], channels), sizes));
    Landings landings = find_landings(node, &window, tuple_from(axes_of(result), FIRST_SPATIAL_AXIS));
    const Expr *row =
        expr_add(expr_mul(result->axes[1], taps), tuple_ravel(node->pool, kernel, landings.tap));
    const Expr *column = tuple_ravel(node->pool, window.places, landings.place);
    node_define(node, result, sum_landings(&landings, read_at(columns, TUPLE(result->axes[0], row, column))));
    return OK;
}

const Operator convolution_operators[] = {
    {"Conv", "FF|F", import_convolution, .attributes = CONVOLUTION_ATTRIBUTES},
    {"ConvTranspose", "FF|F", import_transposed_convolution,
     .attributes = CONVOLUTION_ATTRIBUTES " output_padding:ints output_shape:ints"},
    {"Col2Im", "Nii", import_columns_to_image, .attributes = "strides:ints dilations:ints pads:ints"},
    {0},
};
