/* Pooling over regions of interest: boxes that are data, each cut into a grid of bins. */
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/interpolation.h"
#include "compiler/onnx/support/window.h"

enum { HEIGHT, WIDTH, MAX_BINS = 1 << 20 };

/* One side of a box, in the image's elements. */
typedef struct {
    const Expr *start, *length;
} Side;

static Status check_regions(const Node *node, int64_t columns, const int64_t bins[2])
{
    const Stage *images = node->inputs[0], *boxes = node->inputs[1];
    if (images->rank != 4 || boxes->rank != 2)
        return node_invalid("expected images of 4 axes and boxes of 2, got %d and %d", images->rank,
                            boxes->rank);
    if (bins[HEIGHT] < 1 || bins[WIDTH] < 1 || bins[HEIGHT] > MAX_BINS || bins[WIDTH] > MAX_BINS)
        return node_invalid("expected a height and a width from 1 to %d, got %" PRId64 " and %" PRId64,
                            MAX_BINS, bins[HEIGHT], bins[WIDTH]);
    if (node_is(node, images->shape[0], 0) && !node_is(node, boxes->shape[0], 0))
        return node_invalid("there are boxes, but no images");
    TRY(node_expect_shape(node, boxes, TUPLE(boxes->shape[0], expr_index(node->pool, columns))));
    return interpolation_check(node, images, FIRST_SPATIAL_AXIS, FILTER_LINEAR);
}

/* A box's row ends with x1, y1, x2 and y2. */
static const Expr *box_edge(const Node *node, const Expr *box, int side, bool is_far)
{
    Stage *boxes = node->inputs[1];
    const Expr *edge = read_at(boxes, TUPLE(box, expr_add_by(boxes->shape[1], 2 * is_far - 3 - side)));
    return expr_mul(edge, number_like(edge, node_real(node, "spatial_scale", 1)));
}

static const Expr *image_index(const Node *node, const Expr *given)
{
    return expr_checked(expr_cast(DTYPE_I64, given), node->inputs[0]->shape[0], false);
}

static Side aligned_side(const Node *node, const Expr *box, int side)
{
    const Expr *start = box_edge(node, box, side, false), *end = box_edge(node, box, side, true);
    const Expr *half = number_like(start, 0.5);
    if (node->opset < 16 || node_says(node, "coordinate_transformation_mode", "output_half_pixel"))
        return (Side){start, expr_max(expr_sub(end, start), number_like(start, 1))};
    return (Side){expr_sub(start, half), expr_sub(expr_sub(end, half), expr_sub(start, half))};
}

/* Along one side of a bin. Unless the node gives a number, there is one for each element that the bin spans.
 */
static const Expr *count_samples(const Node *node, const Expr *box, int side, int64_t bins)
{
    const Expr *length = aligned_side(node, box, side).length;
    int64_t given = node_integer(node, "sampling_ratio", 0);
    if (given > 0)
        return number_like(length, (double)given);
    return expr_max(expr_unary(EXPR_CEIL, expr_div(length, number_like(length, (double)bins))),
                    number_like(length, 0));
}

/* The most that any box takes, which is the length of the loop over samples. */
static Status most_samples(Node *node, int side, int64_t bins, const Expr **out_count)
{
    *out_count = expr_index(node->pool, node_integer(node, "sampling_ratio", 0));
    if (graph_value(*out_count) <= 0) {
        Stage *most = node_helper(node, "most_samples", DTYPE_I64, (Tuple){0});
        Tuple boxes = node_reduction_vars(node, TUPLE(node->inputs[1]->shape[0]));
        const Expr *count = expr_cast(DTYPE_I64, count_samples(node, boxes.at[0], side, bins));
        node_define(node, most, expr_max(reduce_over(EXPR_MAX, count, boxes), expr_index(node->pool, 1)));
        TRY(evaluate_count(node, most, out_count));
    }
    if (node_less(node, expr_index(node->pool, MAX_BINS), *out_count))
        return node_invalid("a bin would take more than %d samples along one side", MAX_BINS);
    return OK;
}

/* Places are [box, bin, sample]. A sample within one element of the image reads its edge. Any further out, or
 * beyond the box's count, is zero. */
static Taps aligned_taps(Node *node, int side, int64_t bins, const Expr *samples)
{
    DType type = dtype_widened(node->type);
    const Expr *size = node->inputs[0]->shape[FIRST_SPATIAL_AXIS + side];
    Taps taps = taps_declare(node, FIRST_SPATIAL_AXIS + side, type,
                             TUPLE(node->inputs[1]->shape[0], expr_index(node->pool, bins), samples),
                             expr_index(node->pool, 2));
    Tuple place = taps_place(&taps);
    Side box = aligned_side(node, place.at[0], side);
    const Expr *count = count_samples(node, place.at[0], side, bins), *sample = expr_cast(type, place.at[2]);
    const Expr *bin = expr_div(box.length, number_like(count, (double)bins));
    const Expr *x = expr_add(expr_add(box.start, expr_mul(expr_cast(type, place.at[1]), bin)),
                             expr_div(expr_mul(expr_add(sample, number_like(bin, 0.5)), bin), count));
    const Expr *is_near =
        expr_and(expr_less_equal(number_like(x, -1), x), expr_less_equal(x, expr_cast(type, size)));
    Tap tap = taps_around(&taps, FILTER_LINEAR, x);
    tap.source = expr_select(expr_and(is_near, expr_less(sample, count)), index_clamped(tap.source, size),
                             expr_index(node->pool, -1));
    taps.has_gaps = true;
    taps_define(node, &taps, tap);
    return taps;
}

static const Expr *combine_samples(const Node *node, const Expr *sample, Tuple vars,
                                   const Expr *const counts[2])
{
    const Expr *zero = number_like(sample, 0), *total = expr_mul(counts[HEIGHT], counts[WIDTH]);
    if (!node_says(node, "mode", "max"))
        return expr_div(reduce_over(EXPR_ADD, sample, vars), expr_max(total, number_like(total, 1)));
    for (int side = HEIGHT; side <= WIDTH; side++)
        sample = expr_select(expr_less(expr_cast(sample->type, vars.at[side]), counts[side]), sample,
                             number_like(sample, -INFINITY));
    return expr_select(expr_equal(total, zero), zero, reduce_over(EXPR_MAX, sample, vars));
}

static Status import_aligned_pool(Node *node)
{
    Stage *images = node->inputs[0], *boxes = node->inputs[1], *owners = node->inputs[2];
    const int64_t bins[] = {node_integer(node, "output_height", 1), node_integer(node, "output_width", 1)};
    TRY(check_regions(node, 4, bins));
    TRY(node_expect_shape(node, owners, TUPLE(boxes->shape[0])));
    Tuple samples = {.count = 2};
    for (int side = HEIGHT; side <= WIDTH; side++)
        TRY(most_samples(node, side, bins[side], &samples.at[side]));

    Stage *result = node_output(node, 0, node->type,
                                TUPLE(boxes->shape[0], images->shape[1], expr_index(node->pool, bins[HEIGHT]),
                                      expr_index(node->pool, bins[WIDTH])));
    const Expr *box = result->axes[0], *counts[2];
    Tuple vars = node_reduction_vars(node, samples), places[2];
    Taps taps[2];
    for (int side = HEIGHT; side <= WIDTH; side++) {
        taps[side] = aligned_taps(node, side, bins[side], samples.at[side]);
        places[side] = TUPLE(box, result->axes[FIRST_SPATIAL_AXIS + side], vars.at[side]);
        counts[side] = count_samples(node, box, side, bins[side]);
    }
    Tuple plane = TUPLE(image_index(node, read_at(owners, TUPLE(box))), result->axes[1]);
    node_define(node, result, combine_samples(node, interpolate(images, plane, taps, places), vars, counts));
    return OK;
}

/* Ties go away from zero. */
static const Expr *whole_edge(const Node *node, const Expr *box, int side, bool is_far)
{
    const Expr *edge = box_edge(node, box, side, is_far);
    return formula_with_sign(
        expr_unary(EXPR_FLOOR, expr_add(expr_unary(EXPR_ABS, edge), number_like(edge, 0.5))), edge);
}

/* The first element of a bin and the one after its last, within the image: [box, bin, 2]. */
static Stage *bin_limits(Node *node, int side, int64_t bins)
{
    Stage *limits = node_helper(
        node, "limits", DTYPE_I64,
        TUPLE(node->inputs[1]->shape[0], expr_index(node->pool, bins), expr_index(node->pool, 2)));
    const Expr *start = whole_edge(node, limits->axes[0], side, false), *one = number_like(start, 1);
    const Expr *length =
        expr_max(expr_add(expr_sub(whole_edge(node, limits->axes[0], side, true), start), one), one);
    const Expr *offset = expr_mul(expr_cast(start->type, expr_add(limits->axes[1], limits->axes[2])),
                                  expr_div(length, number_like(length, (double)bins)));
    const Expr *whole = expr_select(expr_equal(limits->axes[2], expr_index(node->pool, 0)),
                                    expr_unary(EXPR_FLOOR, offset), expr_unary(EXPR_CEIL, offset));
    const Expr *size = node->inputs[0]->shape[FIRST_SPATIAL_AXIS + side];
    return node_define(node, limits,
                       index_clamped(expr_cast(DTYPE_I64, expr_add(start, whole)), expr_add_by(size, 1)));
}

static const Expr *bin_limit(Stage *limits, Tuple position, int side, bool is_far)
{
    return read_at(limits, TUPLE(position.at[0], position.at[FIRST_SPATIAL_AXIS + side],
                                 expr_index(limits->pool, is_far)));
}

/* The greatest element of `input` in one side of the bin at `position`. */
static const Expr *greatest_in_bin(const Node *node, Stage *input, const Expr *image, Stage *limits,
                                   Tuple position, int side)
{
    int axis = FIRST_SPATIAL_AXIS + side;
    Tuple vars = node_reduction_vars(node, TUPLE(input->shape[axis]));
    const Expr *is_inside = expr_and(expr_less_equal(bin_limit(limits, position, side, false), vars.at[0]),
                                     expr_less(vars.at[0], bin_limit(limits, position, side, true)));
    const Expr *element = read_at(input, tuple_with(tuple_with(position, 0, image), axis, vars.at[0]));
    return reduce_over(EXPR_MAX, expr_select(is_inside, element, number_like(element, -INFINITY)), vars);
}

/* Pools the rows, then the columns. An empty bin gives zero. */
static Status import_region_max_pool(Node *node)
{
    Stage *images = node->inputs[0], *boxes = node->inputs[1];
    const Onnx__Attribute *given = node_attribute(node, "pooled_shape");
    if (!given || given->n_integers != 2)
        return node_invalid("pooled_shape: expected a height and a width");
    TRY(check_regions(node, 5, given->integers));
    Stage *limits[] = {bin_limits(node, HEIGHT, given->integers[HEIGHT]),
                       bin_limits(node, WIDTH, given->integers[WIDTH])};

    Tuple shape = TUPLE(boxes->shape[0], images->shape[1], limits[HEIGHT]->shape[1], images->shape[3]);
    Stage *rows = node_helper(node, "rows", node->type, shape);
    const Expr *image = image_index(node, read_at(boxes, TUPLE(rows->axes[0], expr_index(node->pool, 0))));
    node_define(node, rows, greatest_in_bin(node, images, image, limits[HEIGHT], axes_of(rows), HEIGHT));

    Stage *result = node_output(node, 0, node->type, tuple_with(shape, 3, limits[WIDTH]->shape[1]));
    Tuple position = axes_of(result);
    const Expr *value = greatest_in_bin(node, rows, position.at[0], limits[WIDTH], position, WIDTH);
    for (int side = HEIGHT; side <= WIDTH; side++)
        value = expr_select(expr_less(bin_limit(limits[side], position, side, false),
                                      bin_limit(limits[side], position, side, true)),
                            value, number_like(value, 0));
    node_define(node, result, value);
    return OK;
}

const Operator region_operators[] = {
    {"RoiAlign", "FFi", import_aligned_pool,
     .attributes = "mode:avg|max output_height:int output_width:int sampling_ratio:int spatial_scale:float "
                   "coordinate_transformation_mode:half_pixel|output_half_pixel"},
    {"MaxRoiPool", "FF", import_region_max_pool, .attributes = "pooled_shape:ints spatial_scale:float"},
    {0},
};
