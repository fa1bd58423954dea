/* Operators that read an image at coordinates that are data. */
#include <inttypes.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/convolve.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/interpolation.h"

/* -1 and 1 are the centres of the first and last elements, or else their outer edges. */
static const Expr *grid_coordinate(const Node *node, const Expr *given, const Expr *size)
{
    const Expr *one = number_like(given, 1), *half = number_like(given, 0.5), *shifted = expr_add(given, one);
    if (node_integer(node, "align_corners", 0))
        return expr_mul(expr_mul(shifted, half), expr_cast(given->type, expr_add_by(size, -1)));
    return expr_mul(expr_sub(expr_mul(shifted, expr_cast(given->type, size)), one), half);
}

/* The mirrors stand at -1 and 1, so an edge's element is repeated unless they pass through it. */
static const Expr *index_reflected(const Node *node, const Expr *index, const Expr *size)
{
    bool is_aligned = node_integer(node, "align_corners", 0);
    const Expr *period = expr_mul_by(expr_add_by(size, -is_aligned), 2), *phase = expr_mod(index, period);
    return expr_min(phase, expr_sub(expr_add_by(period, is_aligned - 1), phase));
}

/* The grid lists a point's coordinates from the last axis to the first. */
static Taps grid_taps(Node *node, int axis, Filter filter)
{
    Stage *input = node->inputs[0], *grid = node->inputs[1];
    const Expr *size = input->shape[axis], *item = expr_index(node->pool, input->rank - 1 - axis);
    Taps taps =
        taps_declare(node, axis, dtype_widened(grid->type), tuple_part(shape_of(grid), 0, grid->rank - 1),
                     expr_index(node->pool, filter == FILTER_NEAREST ? 1 : 2 * (int)filter));
    const Expr *coordinate =
        grid_coordinate(node, read_at(grid, tuple_join(taps_place(&taps), TUPLE(item))), size);
    Tap tap = taps_around(&taps, filter,
                          filter == FILTER_NEAREST ? expr_unary(EXPR_ROUND, coordinate) : coordinate);
    if (node_says(node, "padding_mode", "border")) {
        tap.source = index_clamped(tap.source, size);
    } else if (node_says(node, "padding_mode", "reflection")) {
        tap.source = index_reflected(node, tap.source, size);
    } else {
        tap.source = index_or_gap(tap.source, size);
        taps.has_gaps = true;
    }
    taps_define(node, &taps, tap);
    return taps;
}

static Stage *as_floats(Node *node, Stage *input)
{
    Stage *floats = node_helper(node, "floats", DTYPE_F64, shape_of(input));
    return node_define(node, floats, read_at(input, axes_of(floats)));
}

static Status import_grid_sample(Node *node)
{
    Stage *input = node->inputs[0], *grid = node->inputs[1];
    Filter filter = filter_read(node, FILTER_LINEAR);
    int rank = input->rank - FIRST_SPATIAL_AXIS;
    if (rank < 1 || grid->rank != input->rank)
        return node_invalid("a grid of shape %s does not fit an input of shape %s",
                            tuple_text(node->arena, shape_of(grid)),
                            tuple_text(node->arena, shape_of(input)));
    Tuple points = tuple_part(shape_of(grid), 1, 1 + rank);
    TRY(node_expect_shape(
        node, grid,
        tuple_join(TUPLE(input->shape[0]), tuple_join(points, TUPLE(expr_index(node->pool, rank))))));
    TRY(interpolation_check(node, input, FIRST_SPATIAL_AXIS, filter));
    if (filter != FILTER_NEAREST && !dtype_is_float(node->type))
        input = as_floats(node, input);

    Stage *result =
        node_output(node, 0, node->type, tuple_join(TUPLE(input->shape[0], input->shape[1]), points));
    Tuple axes = axes_of(result), places[MAX_RANK];
    Taps taps[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        taps[i] = grid_taps(node, FIRST_SPATIAL_AXIS + i, filter);
        places[i] = tuple_join(TUPLE(axes.at[0]), tuple_from(axes, FIRST_SPATIAL_AXIS));
    }
    node_define(node, result, interpolate(input, tuple_part(axes, 0, FIRST_SPATIAL_AXIS), taps, places));
    return OK;
}

/* The inverse of `grid_coordinate`. A lone element lies at 0. */
static const Expr *normalised_coordinate(const Node *node, DType type, const Expr *index)
{
    const Expr *size = index->extent, *from_middle = expr_sub(expr_add_by(expr_mul_by(index, 2), 1), size);
    if (node_integer(node, "align_corners", 0))
        size = expr_max(expr_add_by(size, -1), expr_index(node->pool, 1));
    return expr_div(expr_cast(type, from_middle), expr_cast(type, size));
}

static Status import_affine_grid(Node *node)
{
    Stage *matrices = node->inputs[0];
    Tuple size;
    TRY(evaluate_tuple(node, "size", 1, &size));
    if (size.count != 4 && size.count != 5)
        return node_invalid("size: expected 4 or 5 numbers, got %d", size.count);
    int rank = size.count - FIRST_SPATIAL_AXIS;
    const Expr *items = expr_index(node->pool, rank);
    TRY(node_expect_shape(node, matrices, TUPLE(size.at[0], items, expr_add_by(items, 1))));
    Tuple shape =
        tuple_join(TUPLE(size.at[0]), tuple_join(tuple_from(size, FIRST_SPATIAL_AXIS), TUPLE(items)));
    Stage *result = node_output(node, 0, node->type, shape);
    const Expr *image = result->axes[0], *row = result->axes[1 + rank];
    const Expr *sum = read_at(matrices, TUPLE(image, row, items));
    for (int column = 0; column < rank; column++)
        sum = expr_add(sum, expr_mul(read_at(matrices, TUPLE(image, row, expr_index(node->pool, column))),
                                     normalised_coordinate(node, sum->type, result->axes[rank - column])));
    node_define(node, result, sum);
    return OK;
}

/* A deformable convolution's offsets and mask have a *point* for each tap in each group of channels. */
typedef struct {
    Window window;
    const Expr *tap_count, *group_size;
    Tuple points; /* [batch, points, places...] */
} Deformation;

static Status read_deformation(const Node *node, Deformation *out)
{
    const Stage *input = node->inputs[0], *offsets = node->inputs[2], *mask = node->inputs[4];
    int64_t groups = node_integer(node, "offset_group", 1);
    TRY(window_read(node, tuple_from(shape_of(node->inputs[1]), FIRST_SPATIAL_AXIS), &out->window));
    if (groups < 1 || groups > INT32_MAX || !node_is(node, expr_mod_by(input->shape[1], groups), 0))
        return node_invalid("%" PRId64 " channels do not divide into %" PRId64 " groups of offsets",
                            graph_value(input->shape[1]), groups);
    out->tap_count = tuple_product(node->pool, out->window.kernel);
    out->group_size = expr_div_by(input->shape[1], groups);
    out->points = tuple_join(TUPLE(input->shape[0], expr_mul_by(out->tap_count, groups)), out->window.places);
    const Expr *offset_count = expr_mul_by(out->points.at[1], out->window.kernel.count);
    TRY(node_expect_shape(node, offsets, tuple_with(out->points, 1, offset_count)));
    return mask ? node_expect_shape(node, mask, out->points) : OK;
}

static Taps deformed_taps(Node *node, const Deformation *deformation, int i)
{
    const Window *window = &deformation->window;
    DType type = dtype_widened(node->type);
    Taps taps =
        taps_declare(node, FIRST_SPATIAL_AXIS + i, type, deformation->points, expr_index(node->pool, 2));
    Tuple place = taps_place(&taps);
    Tuple tap = tuple_unravel(window->kernel, expr_mod(place.at[1], deformation->tap_count));
    const Expr *regular = window_position(window, tuple_from(place, FIRST_SPATIAL_AXIS), tap).at[i];
    const Expr *item = expr_add_by(expr_mul_by(place.at[1], window->kernel.count), i);
    const Expr *offset = read_at(node->inputs[2], tuple_with(place, 1, item));
    Tap moved = taps_around(&taps, FILTER_LINEAR,
                            expr_add(expr_cast(type, expr_sub(regular, window->axes[i].before)), offset));
    taps.has_gaps = true;
    taps_define(node, &taps, (Tap){index_or_gap(moved.source, window->axes[i].size), moved.weight});
    return taps;
}

/* What each tap sees at each place: [batch, channels, taps, places...]. */
static Stage *deformed_columns(Node *node, const Deformation *deformation)
{
    Stage *input = node->inputs[0], *mask = node->inputs[4];
    Tuple outer = TUPLE(input->shape[0], input->shape[1], deformation->tap_count);
    Stage *columns = node_helper(node, "columns", dtype_widened(node->type),
                                 tuple_join(outer, deformation->window.places));
    Tuple axes = axes_of(columns), places[MAX_RANK];
    const Expr *group = expr_div(axes.at[1], deformation->group_size);
    Tuple point = tuple_join(TUPLE(axes.at[0], expr_add(expr_mul(group, deformation->tap_count), axes.at[2])),
                             tuple_from(axes, outer.count));
    Taps taps[MAX_RANK];
    for (int i = 0; i < deformation->window.kernel.count; i++) {
        taps[i] = deformed_taps(node, deformation, i);
        places[i] = point;
    }
    const Expr *sample = interpolate(input, tuple_part(axes, 0, FIRST_SPATIAL_AXIS), taps, places);
    return node_define(node, columns, mask ? expr_mul(sample, read_at(mask, point)) : sample);
}

static Status import_deformable_convolution(Node *node)
{
    Stage *input = node->inputs[0], *weights = node->inputs[1], *bias = node->inputs[3];
    Deformation deformation;
    TRY(read_deformation(node, &deformation));
    TRY(convolve_check_weights(node, weights, bias));
    TRY(interpolation_check(node, input, FIRST_SPATIAL_AXIS, FILTER_LINEAR));
    Stage *columns = deformed_columns(node, &deformation);

    Stage *result =
        node_output(node, 0, node->type,
                    tuple_join(TUPLE(input->shape[0], weights->shape[0]), deformation.window.places));
    Tuple axes = axes_of(result), vars = node_reduction_vars(node, tuple_from(shape_of(weights), 1));
    const Expr *filter = axes.at[1], *channel = convolve_channel(node, weights, filter, vars.at[0]);
    const Expr *tap = tuple_ravel(node->pool, deformation.window.kernel, tuple_from(vars, 1));
    const Expr *sample =
        read_at(columns, tuple_join(TUPLE(axes.at[0], channel, tap), tuple_from(axes, FIRST_SPATIAL_AXIS)));
    const Expr *sum =
        reduce_over(EXPR_ADD, expr_mul(sample, read_at(weights, tuple_join(TUPLE(filter), vars))), vars);
    node_define(node, result, bias ? expr_add(sum, read_at(bias, TUPLE(filter))) : sum);
    return OK;
}

const Operator sampling_operators[] = {
    {"GridSample", "Af", import_grid_sample,
     .attributes =
         "mode:nearest|linear|bilinear|cubic|bicubic padding_mode:zeros|border|reflection align_corners:int"},
    {"AffineGrid", "Fi", import_affine_grid, .attributes = "align_corners:int"},
    {"DeformConv", "FFF|FF", import_deformable_convolution,
     .attributes = "kernel_shape:ints strides:ints dilations:ints pads:ints group:int offset_group:int"},
    {0},
};
