#include "compiler/onnx/support/interpolation.h"

#include "compiler/onnx/support/formula.h"

/* 2 to this power is the most taps that are written out around one point. */
enum { MAX_TAP_BITS = 6 };

Filter filter_read(const Node *node, Filter fallback)
{
    if (node_says(node, "mode", "linear") || node_says(node, "mode", "bilinear"))
        return FILTER_LINEAR;
    if (node_says(node, "mode", "cubic") || node_says(node, "mode", "bicubic"))
        return FILTER_CUBIC;
    return node_says(node, "mode", "nearest") ? FILTER_NEAREST : fallback;
}

/* Keys' cubic, with each piece factored by its roots so that it is exactly zero at whole distances. */
static const Expr *cubic_weight(double slope, const Expr *x)
{
    const Expr *one = number_like(x, 1), *two = number_like(x, 2), *beyond_one = expr_sub(x, one);
    const Expr *inner = expr_sub(expr_mul(number_like(x, slope + 2), formula_square(x)), expr_add(x, one));
    const Expr *outer = expr_mul(number_like(x, slope), formula_square(expr_sub(expr_min(x, two), two)));
    return expr_mul(beyond_one, expr_select(expr_less(x, one), inner, outer));
}

const Expr *filter_weight(Filter filter, double slope, const Expr *distance)
{
    const Expr *x = expr_unary(EXPR_ABS, distance), *one = number_like(x, 1);
    switch (filter) {
    case FILTER_LINEAR: return expr_max(expr_sub(one, x), number_like(x, 0));
    case FILTER_CUBIC: return cubic_weight(slope, x);
    default: return one;
    }
}

Taps taps_declare(Node *node, int axis, DType type, Tuple places, const Expr *count)
{
    tuple_push(&places, count);
    return (Taps){
        .sources = node_helper(node, arena_format(node->arena, "sources%d", axis), DTYPE_I64, places),
        .weights = node_helper(node, arena_format(node->arena, "weights%d", axis), type, places),
    };
}

void taps_define(Node *node, Taps *taps, Tap tap)
{
    Stage *sources = node_define(node, taps->sources, tap.source);
    node_define(node, taps->weights,
                expr_substitute(tap.weight, sources->axes, taps->weights->axes, sources->rank));
}

Tuple taps_place(const Taps *taps)
{
    return tuple_part(axes_of(taps->sources), 0, taps->sources->rank - 1);
}

const Expr *taps_source(const Taps *taps, const Expr *coordinate)
{
    const Expr *tap = taps->sources->axes[taps->sources->rank - 1];
    const Expr *middle = expr_div_by(expr_add_by(tap->extent, -1), 2);
    return expr_add(expr_cast(DTYPE_I64, expr_unary(EXPR_FLOOR, coordinate)), expr_sub(tap, middle));
}

Tap taps_around(const Taps *taps, Filter filter, const Expr *coordinate)
{
    const Expr *source = taps_source(taps, coordinate);
    const Expr *distance = expr_sub(expr_cast(coordinate->type, source), coordinate);
    return (Tap){source, filter_weight(filter, USUAL_CUBIC_SLOPE, distance)};
}

const Expr *index_clamped(const Expr *index, const Expr *size)
{
    return expr_max(expr_min(index, expr_add_by(size, -1)), expr_index(index->pool, 0));
}

const Expr *index_or_gap(const Expr *index, const Expr *size)
{
    return expr_select(expr_in_range(index, size), index, expr_index(index->pool, -1));
}

const Expr *interpolate(Stage *input, Tuple outer, const Taps *taps, const Tuple *places)
{
    if (outer.count == input->rank)
        return read_at(input, outer);
    const Expr *zero = expr_index(input->pool, 0), *sum = NULL;
    for (int64_t k = 0; k < taps->sources->shape[places->count]->value.integer; k++) {
        Tuple entry = tuple_join(*places, TUPLE(expr_index(input->pool, k)));
        const Expr *source = read_at(taps->sources, entry);
        const Expr *index =
            expr_checked(taps->has_gaps ? expr_max(source, zero) : source, input->shape[outer.count], false);
        const Expr *inner = interpolate(input, tuple_join(outer, TUPLE(index)), taps + 1, places + 1);
        const Expr *term = expr_mul(inner, expr_cast(inner->type, read_at(taps->weights, entry)));
        if (taps->has_gaps)
            term = expr_select(expr_less_equal(zero, source), term, number_like(term, 0));
        sum = sum ? expr_add(sum, term) : term;
    }
    return sum;
}

Status interpolation_check(const Node *node, const Stage *input, int first, Filter filter)
{
    if ((input->rank - first) * (int)filter > MAX_TAP_BITS)
        return node_lacks("interpolation of this order over %d axes", input->rank - first);
    for (int axis = first; axis < input->rank; axis++)
        if (node_is(node, input->shape[axis], 0))
            return node_invalid("input \"%s\": axis %d is empty, so there is nothing to sample", input->name,
                                axis);
    return OK;
}
