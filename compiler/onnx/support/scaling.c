#include "compiler/onnx/support/scaling.h"

#include <math.h>
#include <string.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"

/* A scale that is a whole number of these parts leaves the size symbolic. */
enum { SCALE_PARTS = 64, MAX_SCALE = 1 << 30, FIRST_OPSET_WITH_SIZES = 11 };

bool scaling_maps_by(const Node *node, const char *mode)
{
    if (node_attribute(node, "coordinate_transformation_mode"))
        return node_says(node, "coordinate_transformation_mode", mode);
    return strcmp(mode, node->opset < FIRST_OPSET_WITH_SIZES ? "asymmetric" : "half_pixel") == 0;
}

/* An empty tensor stands for an operand that is left out. */
static Stage *given_operand(const Node *node, int position)
{
    Stage *operand = node->inputs[position];
    return operand && !node_is(node, stage_count(operand, node->pool), 0) ? operand : NULL;
}

static Status read_axes(const Node *node, Axes *out_axes)
{
    const Onnx__Attribute *listed = node_attribute(node, "axes");
    int rank = node->inputs[0]->rank;
    *out_axes = axes_between(0, listed ? 0 : rank);
    for (size_t i = 0; listed && i < listed->n_integers; i++)
        TRY(axes_add(out_axes, listed->integers[i], rank));
    return OK;
}

static const Expr *item_of(Stage *list, int position)
{
    return expr_cast(DTYPE_F32, read_at(list, TUPLE(expr_index(list->pool, position))));
}

static void set_scale(const Node *node, Scaling *axis, float scale)
{
    axis->scale = expr_real(node->pool, DTYPE_F32, scale);
    axis->whole_scale = scale == floorf(scale) ? (int64_t)scale : 0;
    axis->shrinks = scale < 1;
}

static Status apply_scale(const Node *node, Scaling *axis, double scale)
{
    if (!(scale > 0 && scale <= MAX_SCALE))
        return node_invalid("expected scales above 0 and up to %d, got %g", MAX_SCALE, scale);
    set_scale(node, axis, (float)scale);
    double parts = scale * SCALE_PARTS, size = (float)scale * (float)graph_value(axis->from);
    if (size > (double)MAX_ELEMENTS)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "an axis of %g elements is too large", size);
    if (parts == floor(parts)) {
        int64_t common = (int64_t)parts % SCALE_PARTS ? (int64_t)parts & -(int64_t)parts : SCALE_PARTS;
        axis->to = expr_div_by(expr_mul_by(axis->from, (int64_t)parts / common), SCALE_PARTS / common);
    } else {
        graph_fix(node->graph, axis->from);
        axis->to = expr_index(node->pool, (int64_t)size);
    }
    return OK;
}

static Status read_scales(Node *node, Stage *scales, Axes axes, Scaling *all)
{
    TRY(node_expect_shape(node, scales, TUPLE(expr_index(node->pool, axes.count))));
    for (int i = 0; i < axes.count; i++) {
        double scale = 0;
        TRY(evaluate_real(node, compose_scalar(node, "scale", DTYPE_F32, item_of(scales, i)), &scale));
        TRY(apply_scale(node, &all[axes.at[i]], scale));
    }
    return OK;
}

/* Upsample's, before opset 9. */
static Status read_scale_attributes(const Node *node, Scaling *all)
{
    const Onnx__Attribute *scales = node_attribute(node, "scales");
    int rank = node->inputs[0]->rank;
    if (!scales && rank == 4 && node_attribute(node, "height_scale")) {
        TRY(apply_scale(node, &all[2], node_real(node, "height_scale", 1)));
        return apply_scale(node, &all[3], node_real(node, "width_scale", 1));
    }
    if (!scales || scales->n_reals != (size_t)rank)
        return node_invalid("expected a scale or a size for each of %d axes", rank);
    for (int axis = 0; axis < rank; axis++)
        TRY(apply_scale(node, &all[axis], scales->reals[axis]));
    return OK;
}

static void apply_size(const Node *node, Scaling *axis)
{
    int64_t from = graph_value(axis->from), to = graph_value(axis->to);
    if (from && to % from == 0 && node_equal(node, axis->to, expr_mul_by(axis->from, to / from))) {
        set_scale(node, axis, (float)to / (float)from);
        axis->whole_scale = to / from;
        return;
    }
    axis->scale = expr_div(expr_cast(DTYPE_F32, axis->to), expr_cast(DTYPE_F32, axis->from));
    axis->whole_scale = 0;
    axis->shrinks = node_integer(node, "antialias", 0) && node_less(node, axis->to, axis->from);
}

/* Scales all the listed axes alike, so that they just fit in the sizes asked for, or just cover them. */
static Status keep_aspect_ratio(const Node *node, Axes axes, Scaling *all)
{
    bool fits_within = node_says(node, "keep_aspect_ratio_policy", "not_larger");
    float scale = fits_within ? INFINITY : 0;
    for (int i = 0; i < axes.count; i++) {
        const Scaling *axis = &all[axes.at[i]];
        float own = (float)graph_fix(node->graph, axis->to) / (float)graph_fix(node->graph, axis->from);
        scale = fits_within ? fminf(scale, own) : fmaxf(scale, own);
    }
    for (int i = 0; i < axes.count; i++) {
        Scaling *axis = &all[axes.at[i]];
        TRY(apply_scale(node, axis, scale));
        axis->to = expr_index(node->pool, llroundf(scale * (float)graph_value(axis->from)));
    }
    return OK;
}

static Status read_sizes(Node *node, Axes axes, Scaling *all)
{
    Tuple sizes;
    TRY(node_expect_shape(node, node->inputs[3], TUPLE(expr_index(node->pool, axes.count))));
    TRY(evaluate_tuple(node, "sizes", 3, &sizes));
    TRY(node_check_shape(node, sizes));
    for (int i = 0; i < axes.count; i++)
        all[axes.at[i]].to = sizes.at[i];
    if (node_attribute(node, "keep_aspect_ratio_policy") &&
        !node_says(node, "keep_aspect_ratio_policy", "stretch"))
        return keep_aspect_ratio(node, axes, all);
    for (int i = 0; i < axes.count; i++)
        apply_size(node, &all[axes.at[i]]);
    return OK;
}

static Status read_crop(const Node *node, Axes axes, Scaling *all)
{
    Stage *region = given_operand(node, 1);
    if (!region)
        return node_invalid("tf_crop_and_resize needs the input roi");
    TRY(node_expect_shape(node, region, TUPLE(expr_index(node->pool, INT64_C(2) * axes.count))));
    for (int i = 0; i < axes.count; i++) {
        Scaling *axis = &all[axes.at[i]];
        const Expr *start = item_of(region, i), *end = item_of(region, axes.count + i);
        if (axis->whole_scale == 1 && start == number_like(start, 0) && end == number_like(end, 1))
            continue;
        axis->start = start;
        axis->end = end;
        axis->whole_scale = 0;
    }
    return OK;
}

Status scaling_read(Node *node, Scaling *out_axes)
{
    const Stage *input = node->inputs[0];
    for (int axis = 0; axis < input->rank; axis++) {
        out_axes[axis] = (Scaling){.from = input->shape[axis], .to = input->shape[axis]};
        set_scale(node, &out_axes[axis], 1);
    }
    Axes axes;
    TRY(read_axes(node, &axes));
    bool is_old = node->opset < FIRST_OPSET_WITH_SIZES;
    Stage *scales = given_operand(node, is_old ? 1 : 2), *sizes = is_old ? NULL : given_operand(node, 3);
    if (scales && sizes)
        return node_invalid("expected scales or sizes, got both");
    TRY(scales  ? read_scales(node, scales, axes, out_axes)
        : sizes ? read_sizes(node, axes, out_axes)
                : read_scale_attributes(node, out_axes));
    return scaling_maps_by(node, "tf_crop_and_resize") ? read_crop(node, axes, out_axes) : OK;
}

static const Expr *cropped_coordinate(const Scaling *axis, const Expr *x)
{
    const Expr *last = expr_cast(x->type, expr_add_by(axis->from, -1));
    const Expr *steps = expr_cast(x->type, expr_add_by(axis->to, -1));
    const Expr *start = expr_cast(x->type, axis->start), *end = expr_cast(x->type, axis->end);
    const Expr *middle = expr_mul(expr_mul(number_like(x, 0.5), expr_add(start, end)), last);
    const Expr *offset = expr_div(expr_mul(expr_mul(x, expr_sub(end, start)), last), steps);
    return expr_select(expr_equal(steps, number_like(x, 0)), middle, expr_add(expr_mul(start, last), offset));
}

const Expr *scaling_coordinate(const Node *node, const Scaling *axis, DType type, const Expr *index)
{
    const Expr *x = expr_cast(type, index), *scale = expr_cast(type, axis->scale);
    const Expr *from = expr_cast(type, axis->from), *to = expr_cast(type, axis->to);
    const Expr *half = number_like(x, 0.5), *one = number_like(x, 1);
    if (axis->start)
        return cropped_coordinate(axis, x);
    if (scaling_maps_by(node, "asymmetric"))
        return expr_div(x, scale);
    if (scaling_maps_by(node, "align_corners"))
        return expr_div(expr_mul(x, expr_sub(from, one)), expr_max(expr_sub(to, one), one));
    const Expr *from_edge = expr_div(expr_add(x, half), scale), *from_centre = expr_sub(from_edge, half);
    if (scaling_maps_by(node, "tf_half_pixel_for_nn"))
        return from_edge;
    if (scaling_maps_by(node, "pytorch_half_pixel"))
        return expr_select(expr_less(one, to), from_centre, number_like(x, 0));
    if (!scaling_maps_by(node, "half_pixel_symmetric"))
        return from_centre;
    const Expr *from_middle = expr_div(expr_sub(x, expr_mul(expr_sub(to, one), half)), scale);
    return expr_add(expr_mul(expr_sub(from, one), half), from_middle);
}
