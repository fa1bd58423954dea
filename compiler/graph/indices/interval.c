#include "compiler/graph/indices/interval.h"

#include "common/integer.h"

static const Interval unbounded = {INT64_MIN, INT64_MAX};

int64_t floor_divide(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static bool is_infinite(int64_t end)
{
    return end == INT64_MIN || end == INT64_MAX;
}

static int64_t add_ends(int64_t a, int64_t b, int64_t unknown)
{
    int64_t sum = 0;
    return a == unknown || b == unknown || __builtin_add_overflow(a, b, &sum) ? unknown : sum;
}

static int64_t multiply_ends(int64_t a, int64_t b)
{
    int64_t product = 0;
    if (a && b && (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product)))
        return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
    return product;
}

static int64_t divide_ends(int64_t a, int64_t b)
{
    return is_infinite(a) ? a : floor_divide(a, b);
}

/* For an operator that is monotonic in each operand, the extremes are at the corners. */
static Interval over_corners(Interval a, Interval b, int64_t (*apply)(int64_t, int64_t))
{
    int64_t p = apply(a.low, b.low), q = apply(a.low, b.high), r = apply(a.high, b.low),
            s = apply(a.high, b.high);
    return (Interval){integer_min(integer_min(p, q), integer_min(r, s)),
                      integer_max(integer_max(p, q), integer_max(r, s))};
}

static Interval below(Interval size)
{
    return (Interval){0, size.high == INT64_MAX ? INT64_MAX : integer_max(size.high, 1) - 1};
}

Interval interval_of(const Expr *node)
{
    if (!node->is_index)
        return unbounded;
    if (node->kind == EXPR_CONSTANT)
        return (Interval){node->value.integer, node->value.integer};
    if (node->kind == EXPR_VAR)
        return below(node->extent->range);
    Interval a = node->args[0]->range, b = node->args[1]->range;
    switch (node->kind) {
    case EXPR_ADD: return (Interval){add_ends(a.low, b.low, INT64_MIN), add_ends(a.high, b.high, INT64_MAX)};
    case EXPR_MUL: return over_corners(a, b, multiply_ends);
    case EXPR_MIN: return over_corners(a, b, integer_min);
    case EXPR_MAX: return over_corners(a, b, integer_max);
    case EXPR_CHECKED: return below(b);
    case EXPR_MOD: return b.low >= 0 ? below(b) : unbounded;
    case EXPR_DIV:
        if (b.low > 0)
            return over_corners(a, b, divide_ends);
        return a.low >= 0 && b.low == 0 ? (Interval){0, a.high} : unbounded;
    default: return unbounded;
    }
}
