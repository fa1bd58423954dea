/* Fourier transforms, and the windows and filters that go with them. A complex tensor has a last axis of two
 * parts, real and imaginary. */
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/formula.h"

enum { PREFERRED_RADIX = 8, MAX_LENGTH = 1 << 30 };

static const Expr *is_real_part(const Expr *part)
{
    return expr_equal(part, expr_index(part->pool, 0));
}

/* `steps` in `count` of a full turn. */
static const Expr *angle_of(DType type, const Expr *steps, const Expr *count)
{
    const Expr *turns = expr_div(expr_cast(type, steps), expr_cast(type, count));
    return expr_mul(turns, number_like(turns, 2 * M_PI));
}

/* For each root of unity, the matrix that multiplies by it: [length, part of the result, part of the
 * operand]. */
static Stage *tabulate_rotations(Node *node, const Expr *length, bool is_inverse)
{
    DType type = dtype_widened(node->type);
    const Expr *two = expr_index(node->pool, 2);
    Stage *table = node_helper(node, "rotations", type, TUPLE(length, two, two));
    const Expr *angle = angle_of(type, table->axes[0], length), *row = table->axes[1],
               *column = table->axes[2];
    const Expr *sign = expr_cast(type, is_inverse ? expr_sub(row, column) : expr_sub(column, row));
    return node_define(node, table,
                       expr_select(expr_equal(row, column), expr_unary(EXPR_COS, angle),
                                   expr_mul(sign, expr_unary(EXPR_SIN, angle))));
}

/* The largest factor up to the preferred radix, or else the least. */
static int64_t choose_radix(int64_t length)
{
    for (int64_t radix = PREFERRED_RADIX; radix > 1; radix--)
        if (length % radix == 0)
            return radix;
    for (int64_t radix = PREFERRED_RADIX + 1; radix * radix <= length; radix++)
        if (length % radix == 0)
            return radix;
    return length;
}

/* One pass of Stockham's algorithm. Along the axis, `input` holds runs of `done` elements, each the transform
 * of an interleaved part of the signal. This merges them `radix` at a time. */
static Stage *merge_runs(Node *node, Stage *input, int axis, Stage *rotations, int64_t done, int64_t radix)
{
    int64_t length = input->shape[axis]->value.integer, run = done * radix;
    int last = input->rank - 1;
    Stage *result =
        node_helper(node, arena_format(node->arena, "runs%" PRId64, run), input->type, shape_of(input));
    Tuple position = axes_of(result);
    Tuple vars = node_reduction_vars(node, TUPLE(expr_index(node->pool, radix), input->shape[last]));
    const Expr *index = position.at[axis], *merged = vars.at[0], *part = vars.at[1];
    const Expr *root = expr_mul_by(expr_mod_by(expr_mul(merged, expr_mod_by(index, run)), run), length / run);
    const Expr *rotation = read_at(rotations, TUPLE(root, position.at[last], part));
    position.at[axis] =
        expr_add(expr_add(expr_mul_by(expr_div_by(index, run), done), expr_mod_by(index, done)),
                 expr_mul_by(merged, length / radix));
    position.at[last] = part;
    return node_define(node, result,
                       reduce_over(EXPR_ADD, expr_mul(read_at(input, position), rotation), vars));
}

/* Transforms a complex signal along one axis, and keeps as much of that as `shape` holds. */
static void define_transform(Node *node, Stage *signal, int axis, bool is_inverse, Tuple shape)
{
    int64_t length = signal->shape[axis]->value.integer;
    Stage *rotations = tabulate_rotations(node, signal->shape[axis], is_inverse);
    for (int64_t done = 1, radix = 1; done < length; done *= radix) {
        radix = choose_radix(length / done);
        signal = merge_runs(node, signal, axis, rotations, done, radix);
    }
    Stage *result = node_output(node, 0, node->type, shape);
    const Expr *value = read_at(signal, axes_of(result));
    node_define(node, result, is_inverse ? expr_div(value, number_like(value, (double)length)) : value);
}

/* The passes follow from the length's factors, so each length gets a plan. */
static Status fix_length(const Node *node, const Expr **length)
{
    int64_t value = graph_fix(node->graph, *length);
    if (value < 1 || value > MAX_LENGTH)
        return node_invalid("expected a length from 1 to %d to transform, got %" PRId64, MAX_LENGTH, value);
    *length = expr_index(node->pool, value);
    return OK;
}

static Status check_parts(const Node *node, const Stage *signal)
{
    if (signal->rank >= 2 && (node_is(node, signal->shape[signal->rank - 1], 1) ||
                              node_is(node, signal->shape[signal->rank - 1], 2)))
        return OK;
    return node_invalid("expected a signal whose last axis is 1 for real or 2 for complex, got the shape %s",
                        tuple_text(node->arena, shape_of(signal)));
}

/* Zero beyond the signal's end, and for the imaginary part of a real one. */
static const Expr *read_padded(Stage *signal, Tuple position, int axis)
{
    int last = signal->rank - 1;
    const Expr *element = read_at(signal, position);
    const Expr *is_given = expr_and(expr_less(position.at[axis], signal->shape[axis]),
                                    expr_less(position.at[last], signal->shape[last]));
    return expr_select(is_given, element, number_like(element, 0));
}

/* The second half of a real signal's spectrum is the conjugate of the first, backwards. */
static const Expr *read_mirrored(Stage *half, Tuple position, int axis, const Expr *length)
{
    const Expr *index = position.at[axis], *opposite = expr_sub(length, index);
    const Expr *element = read_padded(half, tuple_with(position, axis, expr_min(index, opposite)), axis);
    const Expr *keeps_sign =
        expr_or(expr_less_equal(index, opposite), is_real_part(position.at[half->rank - 1]));
    return expr_select(keeps_sign, element, expr_unary(EXPR_NEG, element));
}

static Status read_signal_axis(Node *node, int *out_axis)
{
    int rank = node->inputs[0]->rank;
    const Expr *given = expr_index(node->pool, node_integer(node, "axis", node->opset < 20 ? 1 : -2));
    if (node->inputs[2])
        TRY(evaluate_index(node, node->inputs[2], &given));
    TRY(resolve_axis(graph_fix(node->graph, given), rank, out_axis));
    return *out_axis == rank - 1 ? node_invalid("the last axis holds complex parts, so it is not a signal's")
                                 : OK;
}

static const Expr *one_side(const Expr *length)
{
    return expr_add_by(expr_div_by(length, 2), 1);
}

static Status import_transform(Node *node)
{
    Stage *input = node->inputs[0];
    bool is_inverse = node_integer(node, "inverse", 0), is_one_sided = node_integer(node, "onesided", 0);
    bool gives_reals = is_inverse && is_one_sided;
    int axis = 0, last = input->rank - 1;
    TRY(check_parts(node, input));
    TRY(read_signal_axis(node, &axis));
    const Expr *length =
        gives_reals ? expr_mul_by(expr_add_by(input->shape[axis], -1), 2) : input->shape[axis];
    if (node->inputs[1])
        TRY(evaluate_index(node, node->inputs[1], &length));
    TRY(fix_length(node, &length));

    Tuple shape = tuple_with(tuple_with(shape_of(input), axis, length), last, expr_index(node->pool, 2));
    Stage *signal = node_helper(node, "signal", dtype_widened(node->type), shape);
    node_define(node, signal,
                gives_reals ? read_mirrored(input, axes_of(signal), axis, length)
                            : read_padded(input, axes_of(signal), axis));
    if (gives_reals)
        shape.at[last] = expr_index(node->pool, 1);
    else if (is_one_sided)
        shape.at[axis] = one_side(length);
    define_transform(node, signal, axis, is_inverse, shape);
    return OK;
}

static Status read_frame_length(Node *node, const Expr **out_length)
{
    Stage *window = node->inputs[2], *given = node->inputs[3];
    *out_length = window ? stage_count(window, node->pool) : node->inputs[0]->shape[1];
    if (given)
        TRY(evaluate_index(node, given, out_length));
    TRY(fix_length(node, out_length));
    return window ? node_expect_shape(node, window, TUPLE(*out_length)) : OK;
}

/* PyTorch leaves out the last axis of a real signal. */
static Stage *with_parts(Node *node, Stage *input)
{
    if (input->rank != 2)
        return input;
    Stage *signal = node_helper(node, "signal", node->type,
                                tuple_join(shape_of(input), TUPLE(expr_index(node->pool, 1))));
    return node_define(node, signal, read_at(input, tuple_part(axes_of(signal), 0, 2)));
}

static Status import_short_time_transform(Node *node)
{
    Stage *signal = with_parts(node, node->inputs[0]), *window = node->inputs[2];
    const Expr *step = NULL, *length = NULL, *zero = expr_index(node->pool, 0);
    if (signal->rank != 3)
        return node_invalid("expected a signal of 3 axes, got %d", signal->rank);
    TRY(check_parts(node, signal));
    TRY(evaluate_index(node, node->inputs[1], &step));
    TRY(read_frame_length(node, &length));
    if (!node_less(node, zero, step) || node_less(node, signal->shape[1], length))
        return node_invalid("cannot cut %" PRId64 " samples into frames of %" PRId64 " at steps of %" PRId64,
                            graph_value(signal->shape[1]), graph_value(length), graph_value(step));

    const Expr *count = expr_add_by(expr_div(expr_sub(signal->shape[1], length), step), 1);
    Tuple shape = TUPLE(signal->shape[0], count, length, expr_index(node->pool, 2));
    Stage *frames = node_helper(node, "frames", dtype_widened(node->type), shape);
    const Expr *time = expr_add(expr_mul(frames->axes[1], step), frames->axes[2]);
    const Expr *sample = read_padded(signal, TUPLE(frames->axes[0], time, frames->axes[3]), 0);
    node_define(node, frames, window ? expr_mul(sample, read_at(window, TUPLE(frames->axes[2]))) : sample);
    define_transform(node, frames, 2, false,
                     node_integer(node, "onesided", 1) ? tuple_with(shape, 2, one_side(length)) : shape);
    return OK;
}

static Status read_output_type(const Node *node, DType *out_type)
{
    *out_type = DTYPE_F32;
    const Onnx__Attribute *given = node_attribute(node, "output_datatype");
    return given ? onnx_element_type(given->integer, out_type) : OK;
}

/* first - second * cos(angle) + third * cos(2 * angle) */
static const Expr *cosine_sum(const Expr *angle, double first, double second, double third)
{
    const Expr *sum = expr_sub(number_like(angle, first),
                               expr_mul(number_like(angle, second), expr_unary(EXPR_COS, angle)));
    const Expr *overtone = expr_unary(EXPR_COS, expr_add(angle, angle));
    return third == 0 ? sum : expr_add(sum, expr_mul(number_like(angle, third), overtone));
}

static const Expr *hann(const Expr *angle)
{
    return cosine_sum(angle, 0.5, 0.5, 0);
}

static const Expr *hamming(const Expr *angle)
{
    return cosine_sum(angle, 25.0 / 46, 21.0 / 46, 0);
}

static const Expr *blackman(const Expr *angle)
{
    return cosine_sum(angle, 0.42, 0.5, 0.08);
}

static Status import_window(Node *node)
{
    const Expr *size = NULL;
    DType type = DTYPE_F32;
    TRY(evaluate_index(node, node->inputs[0], &size));
    TRY(read_output_type(node, &type));
    Stage *result = node_output(node, 0, type, TUPLE(size));
    const Expr *period = node_integer(node, "periodic", 1) ? size : expr_add_by(size, -1);
    node_define(node, result,
                node->row->function(angle_of(type == DTYPE_F64 ? type : DTYPE_F32, result->axes[0], period)));
    return OK;
}

/* The spectrum's bin at each corner of the triangles, which are evenly spaced in mels. Mels are proportional
 * to the logarithm of 700 more than the frequency, so that grows by one ratio from corner to corner. */
static Status tabulate_corners(Node *node, const Expr *bands, const Expr *length, Stage **out_corners)
{
    const Expr *rate = NULL, *lowest = NULL, *highest = NULL, *knee = expr_real(node->pool, DTYPE_F64, 700);
    TRY(read_scalar(node, node->inputs[2], &rate));
    TRY(read_scalar(node, node->inputs[3], &lowest));
    TRY(read_scalar(node, node->inputs[4], &highest));
    Stage *corners = node_helper(node, "corners", DTYPE_I64, TUPLE(expr_add_by(bands, 2)));
    const Expr *low = expr_add(expr_cast(DTYPE_F64, lowest), knee),
               *high = expr_add(expr_cast(DTYPE_F64, highest), knee);
    const Expr *share =
        expr_div(expr_cast(DTYPE_F64, corners->axes[0]), expr_cast(DTYPE_F64, corners->shape[0]));
    const Expr *hertz = expr_sub(expr_mul(low, expr_binary(EXPR_POW, expr_div(high, low), share)), knee);
    const Expr *bin =
        expr_div(expr_mul(expr_cast(DTYPE_F64, expr_add_by(length, 1)), hertz), expr_cast(DTYPE_F64, rate));
    *out_corners = node_define(node, corners, expr_unary(EXPR_FLOOR, bin));
    return OK;
}

static Status import_mel_weights(Node *node)
{
    const Expr *bands = NULL, *length = NULL;
    Stage *corners = NULL;
    DType type = DTYPE_F32;
    TRY(evaluate_index(node, node->inputs[0], &bands));
    TRY(evaluate_index(node, node->inputs[1], &length));
    TRY(node_check_shape(node, TUPLE(bands, length)));
    TRY(read_output_type(node, &type));
    TRY(tabulate_corners(node, bands, length, &corners));

    Stage *result = node_output(node, 0, type, TUPLE(one_side(length), bands));
    const Expr *bin = result->axes[0], *band = result->axes[1];
    const Expr *peak = read_at(corners, TUPLE(expr_add_by(band, 1)));
    const Expr *foot = expr_select(expr_less(bin, peak), read_at(corners, TUPLE(band)),
                                   read_at(corners, TUPLE(expr_add_by(band, 2))));
    const Expr *fall =
        expr_div(expr_cast(DTYPE_F64, expr_sub(bin, peak)), expr_cast(DTYPE_F64, expr_sub(foot, peak)));
    const Expr *one = number_like(fall, 1), *slope = expr_sub(one, expr_min(expr_unary(EXPR_ABS, fall), one));
    node_define(node, result, expr_select(expr_equal(bin, peak), one, slope));
    return OK;
}

#define WINDOW_FUNCTION_ATTRIBUTES "periodic:int output_datatype:type"

const Operator signal_operators[] = {
    {"DFT", "F|ii", import_transform, .attributes = "axis:int inverse:int onesided:int"},
    {"STFT", "Fi|Fi", import_short_time_transform, .attributes = "onesided:int"},
    {"HannWindow", "i", import_window, WINDOW_FUNCTION_ATTRIBUTES, .function = hann},
    {"HammingWindow", "i", import_window, WINDOW_FUNCTION_ATTRIBUTES, .function = hamming},
    {"BlackmanWindow", "i", import_window, WINDOW_FUNCTION_ATTRIBUTES, .function = blackman},
    {"MelWeightMatrix", "iiiff", import_mel_weights, .attributes = "output_datatype:type"},
    {0},
};
