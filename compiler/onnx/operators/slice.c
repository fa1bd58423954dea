/* Operators that cut a tensor down, or pad it out. Bounds are clamped by deciding which side they fall on,
 * so that the sizes stay simple. */
#include <inttypes.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/operator.h"

/* Exporters write "to the end" as the largest integer, on which arithmetic would overflow. */
static int64_t saturate(int64_t value)
{
    return value > MAX_ELEMENTS ? MAX_ELEMENTS : value < -MAX_ELEMENTS ? -MAX_ELEMENTS : value;
}

/* A bound that may count from the end, clamped to [low, high]. */
static const Expr *resolve_bound(const Node *node, const Expr *bound, const Expr *size, const Expr *low,
                                 const Expr *high)
{
    if (bound->kind == EXPR_CONSTANT && saturate(bound->value.integer) != bound->value.integer) {
        if (bound->value.integer > 0)
            return high;
        bound = low;
    } else if (node_is_negative(node, bound)) {
        bound = expr_add(bound, size);
    }
    if (node_less(node, bound, low))
        bound = low;
    return node_less(node, high, bound) ? high : bound;
}

/* The elements start, start + step... of one axis. */
typedef struct {
    const Expr *start, *count;
    int64_t step;
} Stride;

static Stride resolve_stride(const Node *node, const Expr *size, const Expr *start, const Expr *end,
                             int64_t step)
{
    const Expr *zero = expr_index(node->pool, 0), *high = step > 0 ? size : expr_add_by(size, -1);
    start = resolve_bound(node, start, size, zero, high);
    end = resolve_bound(node, end, size, step > 0 ? zero : expr_index(node->pool, -1), high);
    const Expr *distance = step > 0 ? expr_sub(end, start) : expr_sub(start, end);
    const Expr *count =
        node_is_negative(node, distance) ? zero : expr_ceil_div_by(distance, step > 0 ? step : -step);
    return (Stride){start, count, step};
}

static Status read_strides(Node *node, Stride out_strides[MAX_RANK])
{
    const Stage *input = node->inputs[0];
    Tuple starts, ends;
    Axes axes;
    Exprs steps;
    TRY(evaluate_tuple(node, "starts", 1, &starts));
    TRY(evaluate_tuple(node, "ends", 2, &ends));
    TRY(evaluate_axes(node, 3, input->rank, &axes));
    TRY(evaluate_list(node, "steps", 4, &steps));
    if (!axes.is_given)
        axes = axes_between(0, starts.count < input->rank ? starts.count : input->rank);
    if (starts.count != axes.count || ends.count != axes.count || (steps.items && steps.count != axes.count))
        return node_invalid("starts, ends and steps must each have one number for each of %d axes",
                            axes.count);
    for (int axis = 0; axis < input->rank; axis++)
        out_strides[axis] = (Stride){expr_index(node->pool, 0), input->shape[axis], 1};
    for (int i = 0; i < axes.count; i++) {
        int64_t step = steps.items ? saturate(graph_fix(node->graph, steps.items[i])) : 1;
        if (step == 0)
            return node_invalid("a step is 0");
        out_strides[axes.at[i]] =
            resolve_stride(node, input->shape[axes.at[i]], starts.at[i], ends.at[i], step);
    }
    return OK;
}

static Status import_slice(Node *node)
{
    Stage *input = node->inputs[0];
    Stride strides[MAX_RANK] = {0};
    TRY(read_strides(node, strides));
    Tuple shape = {0}, position = {0};
    for (int axis = 0; axis < input->rank; axis++)
        tuple_push(&shape, strides[axis].count);
    Stage *result = node_output(node, 0, node->type, shape);
    for (int axis = 0; axis < input->rank; axis++)
        tuple_push(&position,
                   expr_add(strides[axis].start, expr_mul_by(result->axes[axis], strides[axis].step)));
    node_define(node, result, read_at(input, position));
    return OK;
}

/* Equal parts, but for a shorter last one. */
static Exprs split_evenly(const Node *node, const Expr *size)
{
    Exprs lengths = {0};
    const Expr *length = expr_ceil_div_by(size, node->output_count);
    for (int i = 1; i < node->output_count; i++)
        LIST_PUSH(node->arena, lengths, length);
    LIST_PUSH(node->arena, lengths, expr_sub(size, expr_mul_by(length, node->output_count - 1)));
    return lengths;
}

static Status import_split(Node *node)
{
    Stage *input = node->inputs[0];
    int axis = 0;
    Exprs lengths;
    TRY(resolve_axis(node_integer(node, "axis", 0), input->rank, &axis));
    TRY(evaluate_list(node, "split", 1, &lengths));
    const Expr *size = input->shape[axis], *start = expr_index(node->pool, 0);
    if (!lengths.items)
        lengths = split_evenly(node, size);
    if (lengths.count != node->output_count ||
        node_integer(node, "num_outputs", lengths.count) != lengths.count)
        return node_invalid("expected one part for each of %d outputs", node->output_count);
    for (int i = 0; i < lengths.count; i++) {
        Tuple shape = tuple_with(shape_of(input), axis, lengths.items[i]);
        TRY(node_check_shape(node, shape));
        if (node_wants(node, i)) {
            Stage *part = node_output(node, i, node->type, shape);
            node_define(node, part,
                        read_at(input, tuple_with(axes_of(part), axis, expr_add(start, part->axes[axis]))));
        }
        start = expr_add(start, lengths.items[i]);
    }
    if (!node_equal(node, start, size))
        return node_invalid("the parts add up to %" PRId64 ", but axis %d has size %" PRId64,
                            graph_value(start), axis, graph_value(size));
    return OK;
}

/* One axis of a Pad. A negative amount cuts elements off, and the padding then sees only those kept. */
typedef struct {
    const Expr *first, *kept; /* in the input */
    const Expr *before, *after;
} Margins;

static Status read_margins(const Node *node, const Expr *size, const Expr *before, const Expr *after,
                           Margins *out_margins)
{
    if (saturate(graph_value(before)) != graph_value(before) ||
        saturate(graph_value(after)) != graph_value(after))
        return node_invalid("pads: a number is too large");
    const Expr *zero = expr_index(node->pool, 0);
    Margins margins = {zero, size, before, after};
    if (node_is_negative(node, before))
        margins = (Margins){expr_unary(EXPR_NEG, before), expr_add(size, before), zero, after};
    if (node_is_negative(node, after))
        margins = (Margins){margins.first, expr_add(margins.kept, after), margins.before, zero};
    *out_margins = margins;
    return OK;
}

static Status read_pads(Node *node, Margins out_margins[MAX_RANK])
{
    const Stage *input = node->inputs[0];
    const Expr *zero = expr_index(node->pool, 0);
    Exprs pads;
    Axes axes;
    TRY(evaluate_list(node, "pads", 1, &pads));
    TRY(evaluate_axes(node, 3, input->rank, &axes));
    if (!axes.is_given)
        axes = axes_between(0, input->rank);
    if (pads.count != 2 * axes.count)
        return node_invalid("pads: expected %d numbers, got %d", 2 * axes.count, pads.count);
    for (int axis = 0; axis < input->rank; axis++)
        out_margins[axis] = (Margins){zero, input->shape[axis], zero, zero};
    for (int i = 0; i < axes.count; i++)
        TRY(read_margins(node, input->shape[axes.at[i]], pads.items[i], pads.items[axes.count + i],
                         &out_margins[axes.at[i]]));
    return OK;
}

static bool pads_with_constant(const Node *node)
{
    return !node_attribute(node, "mode") || node_says(node, "mode", "constant");
}

/* Brings an index that may lie outside [0, size) inside, as the mode says. */
static const Expr *fold_index(const Node *node, const Expr *index, const Expr *size)
{
    const Expr *last = expr_add_by(size, -1), *period = expr_mul_by(last, 2);
    if (node_says(node, "mode", "wrap"))
        return expr_mod(index, size);
    if (node_says(node, "mode", "edge") || node_is(node, size, 1))
        return expr_min(expr_max(index, expr_index(node->pool, 0)), last);
    const Expr *phase = expr_mod(index, period);
    return expr_min(phase, expr_sub(period, phase));
}

static const Expr *read_padded(const Node *node, const Margins *margins, Tuple position, const Expr *fill)
{
    const Expr *is_inside = expr_bool(node->pool, true);
    for (int axis = 0; axis < position.count; axis++) {
        const Margins *margin = &margins[axis];
        const Expr *index = expr_sub(position.at[axis], margin->before);
        bool is_padded = !expr_is(margin->before, 0) || !expr_is(margin->after, 0);
        if (is_padded && pads_with_constant(node))
            is_inside = expr_and(is_inside, expr_in_range(index, margin->kept));
        else if (is_padded)
            index = fold_index(node, index, margin->kept);
        position.at[axis] = expr_add(index, margin->first);
    }
    return expr_select(is_inside, read_at(node->inputs[0], position), fill);
}

static Status import_pad(Node *node)
{
    Margins margins[MAX_RANK] = {0};
    TRY(read_pads(node, margins));
    const Expr *fill = expr_real(node->pool, dtype_widened(node->type), node_real(node, "value", 0));
    if (node->inputs[2])
        TRY(read_scalar(node, node->inputs[2], &fill));
    Tuple shape = {0};
    for (int axis = 0; axis < node->inputs[0]->rank; axis++) {
        const Margins *margin = &margins[axis];
        tuple_push(&shape, expr_add(expr_add(margin->before, margin->kept), margin->after));
        if (!pads_with_constant(node) && node_less(node, margin->kept, expr_index(node->pool, 1)) &&
            !node_equal(node, shape.at[axis], margin->kept))
            return node_invalid("axis %d has no elements to pad with", axis);
    }
    TRY(node_check_shape(node, shape));
    Stage *result = node_output(node, 0, node->type, shape);
    node_define(node, result, read_padded(node, margins, axes_of(result), fill));
    return OK;
}

const Operator slice_operators[] = {
    {"Slice", "A|iiii", import_slice, .attributes = "starts:ints ends:ints axes:ints"},
    {"Split", "A|i", import_split, "axis:int split:ints num_outputs:int",
     .extra_outputs = ANY_NUMBER_OF_OUTPUTS},
    {"Pad", "A|iAi", import_pad, .attributes = "mode:constant|reflect|edge|wrap pads:ints value:float"},
    {0},
};
