/* Resize and Upsample. A filter is applied to one axis at a time, so its cost is the sum of the axes' taps
 * and not their product. */
#include <math.h>

#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/interpolation.h"
#include "compiler/onnx/support/scaling.h"

static bool rounds_down(const Node *node, const Scaling *axis)
{
    return node->opset < 11 ? !axis->shrinks : node_says(node, "nearest_mode", "floor");
}

static bool rounds_up(const Node *node, const Scaling *axis)
{
    return node->opset < 11 ? axis->shrinks : node_says(node, "nearest_mode", "ceil");
}

/* Whether the nearest elements are just each of the input's, repeated. */
static bool repeats_elements(const Node *node, const Scaling *axis)
{
    if (axis->whole_scale <= 1 || scaling_maps_by(node, "align_corners") || rounds_up(node, axis))
        return axis->whole_scale == 1;
    bool measures_from_edge =
        scaling_maps_by(node, "asymmetric") || scaling_maps_by(node, "tf_half_pixel_for_nn");
    return measures_from_edge == rounds_down(node, axis);
}

static const Expr *round_coordinate(const Node *node, const Scaling *axis, const Expr *x)
{
    if (rounds_down(node, axis) || rounds_up(node, axis))
        return expr_unary(rounds_up(node, axis) ? EXPR_CEIL : EXPR_FLOOR, x);
    if (node_says(node, "nearest_mode", "round_prefer_ceil"))
        return expr_unary(EXPR_FLOOR, expr_add(x, number_like(x, 0.5)));
    return expr_unary(EXPR_CEIL, expr_sub(x, number_like(x, 0.5)));
}

static const Expr *nearest_source(Node *node, const Scaling *axis, const Expr *index)
{
    if (repeats_elements(node, axis))
        return expr_div_by(index, axis->whole_scale);
    Stage *sources = node_helper(node, "sources", DTYPE_I64, TUPLE(axis->to));
    const Expr *nearest =
        round_coordinate(node, axis, scaling_coordinate(node, axis, DTYPE_F32, sources->axes[0]));
    node_define(node, sources, index_clamped(expr_cast(DTYPE_I64, nearest), axis->from));
    return expr_checked(read_at(sources, TUPLE(index)), axis->from, false);
}

static const Expr *nearest_element(Node *node, const Scaling *axes, Tuple position)
{
    for (int axis = 0; axis < position.count; axis++)
        position.at[axis] = nearest_source(node, &axes[axis], position.at[axis]);
    return read_at(node->inputs[0], position);
}

/* A float type that holds every value of the operand's, as far as one can. */
static DType working_type(const Node *node)
{
    return node->type == DTYPE_F32 || dtype_size(node->type) < 4 ? DTYPE_F32 : DTYPE_F64;
}

static bool is_antialiased(const Node *node, const Scaling *axis)
{
    return axis->shrinks && node_integer(node, "antialias", 0);
}

/* Antialiasing widens the filter by as much as the axis shrinks. */
static const Expr *count_taps(const Node *node, const Scaling *axis, Filter filter)
{
    const Expr *reach = expr_index(node->pool, filter);
    if (is_antialiased(node, axis) && axis->scale->kind == EXPR_CONSTANT)
        reach = expr_index(node->pool, (int64_t)ceil(filter / axis->scale->value.real));
    else if (is_antialiased(node, axis))
        reach = expr_add_by(expr_div(expr_mul(reach, axis->from), axis->to), 1);
    return expr_mul_by(reach, 2);
}

static Stage *normalised(Node *node, Stage *weights)
{
    Stage *totals = node_helper(node, "totals", weights->type, TUPLE(weights->shape[0]));
    Tuple taps = node_reduction_vars(node, TUPLE(weights->shape[1]));
    node_define(node, totals,
                reduce_over(EXPR_ADD, read_at(weights, tuple_join(axes_of(totals), taps)), taps));
    Stage *shares = node_helper(node, "shares", weights->type, shape_of(weights));
    return node_define(node, shares,
                       expr_div(read_at(weights, axes_of(shares)), read_at(totals, TUPLE(shares->axes[0]))));
}

static Taps tabulate_taps(Node *node, const Scaling *axis, int position, Filter filter)
{
    DType type = working_type(node);
    Taps taps = taps_declare(node, position, type, TUPLE(axis->to), count_taps(node, axis, filter));
    const Expr *coordinate = scaling_coordinate(node, axis, type, taps_place(&taps).at[0]);
    const Expr *source = taps_source(&taps, coordinate),
               *distance = expr_sub(expr_cast(type, source), coordinate);
    if (is_antialiased(node, axis))
        distance = expr_mul(distance, expr_cast(type, axis->scale));
    const Expr *weight = filter_weight(filter, node_real(node, "cubic_coeff_a", USUAL_CUBIC_SLOPE), distance);
    bool excludes_outside = node_integer(node, "exclude_outside", 0);
    if (excludes_outside)
        weight = expr_select(expr_in_range(source, axis->from), weight, number_like(weight, 0));
    taps_define(node, &taps, (Tap){index_clamped(source, axis->from), weight});
    if (excludes_outside || is_antialiased(node, axis))
        taps.weights = normalised(node, taps.weights);
    return taps;
}

static const Expr *weighted_element(Stage *input, const Taps *taps, Tuple position, int axis, const Expr *tap)
{
    Tuple entry = TUPLE(position.at[axis], tap);
    position.at[axis] = expr_checked(read_at(taps->sources, entry), input->shape[axis], false);
    return expr_mul(expr_cast(taps->weights->type, read_at(input, position)), read_at(taps->weights, entry));
}

static Stage *filter_axis(Node *node, Stage *input, const Scaling *axes, int axis, Filter filter)
{
    Taps taps = tabulate_taps(node, &axes[axis], axis, filter);
    Stage *result = node_helper(node, arena_format(node->arena, "along%d", axis), working_type(node),
                                tuple_with(shape_of(input), axis, axes[axis].to));
    Tuple position = axes_of(result);
    if (is_antialiased(node, &axes[axis])) {
        Tuple vars = node_reduction_vars(node, TUPLE(taps.sources->shape[1]));
        const Expr *term = weighted_element(input, &taps, position, axis, vars.at[0]);
        return node_define(node, result, reduce_over(EXPR_ADD, term, vars));
    }
    const Expr *sum = weighted_element(input, &taps, position, axis, expr_index(node->pool, 0));
    for (int tap = 1; tap < 2 * (int)filter; tap++)
        sum = expr_add(sum, weighted_element(input, &taps, position, axis, expr_index(node->pool, tap)));
    return node_define(node, result, sum);
}

/* The last axis goes first: it is read an element at a time, and is cheapest before the others have grown. */
static const Expr *filtered_element(Node *node, const Scaling *axes, Filter filter, Tuple position)
{
    Stage *stage = node->inputs[0];
    for (int axis = stage->rank - 1; axis >= 0; axis--)
        if (axes[axis].whole_scale != 1)
            stage = filter_axis(node, stage, axes, axis, filter);
    const Expr *element = read_at(stage, position);
    bool needs_rounding = dtype_is_float(element->type) && !dtype_is_float(node->type);
    return needs_rounding ? expr_unary(EXPR_ROUND, element) : element;
}

/* A crop may reach beyond the input. */
static const Expr *extrapolated(const Node *node, const Scaling *axes, Tuple position, const Expr *element)
{
    const Expr *is_inside = expr_bool(node->pool, true);
    for (int axis = 0; axis < position.count; axis++) {
        if (!axes[axis].start)
            continue;
        const Expr *x = scaling_coordinate(node, &axes[axis], DTYPE_F32, position.at[axis]);
        const Expr *last = expr_cast(DTYPE_F32, expr_add_by(axes[axis].from, -1));
        is_inside =
            expr_and(is_inside, expr_and(expr_less_equal(number_like(x, 0), x), expr_less_equal(x, last)));
    }
    return expr_select(is_inside, element, number_like(element, node_real(node, "extrapolation_value", 0)));
}

static Status import_resize(Node *node)
{
    Scaling axes[MAX_RANK] = {0};
    Filter filter = filter_read(node, FILTER_NEAREST);
    TRY(scaling_read(node, axes));
    Tuple shape = {0};
    for (int axis = 0; axis < node->inputs[0]->rank; axis++)
        tuple_push(&shape, axes[axis].to);
    TRY(node_check_shape(node, shape));
    Stage *result = node_output(node, 0, node->type, shape);
    if (node_is(node, tuple_product(node->pool, shape), 0)) {
        node_define(node, result, expr_index(node->pool, 0));
        return OK;
    }
    TRY(interpolation_check(node, node->inputs[0], 0, FILTER_NEAREST));
    const Expr *element = filter == FILTER_NEAREST ? nearest_element(node, axes, axes_of(result))
                                                   : filtered_element(node, axes, filter, axes_of(result));
    node_define(node, result, extrapolated(node, axes, axes_of(result), element));
    return OK;
}

static Status import_upsample(Node *node)
{
    return node->opset > 10 ? node_invalid("since opset 10 this operator is called Resize")
                            : import_resize(node);
}

const Operator resize_operators[] = {
    {"Resize", "A|ffi", import_resize,
     .attributes =
         "mode:nearest|linear|cubic nearest_mode:round_prefer_floor|round_prefer_ceil|floor|ceil "
         "coordinate_transformation_mode:half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
         "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize antialias:int axes:ints cubic_coeff_a:float "
         "exclude_outside:int extrapolation_value:float "
         "keep_aspect_ratio_policy:stretch|not_larger|not_smaller"},
    {"Upsample", "A|f", import_upsample,
     .attributes = "mode:nearest|linear|bilinear scales:floats height_scale:float width_scale:float"},
    {0},
};
