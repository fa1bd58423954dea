/* Symbolic bounds on an index, found term by term. */
#include "compiler/graph/indices/bounds.h"

#include "compiler/graph/indices/polynomial.h"
#include "compiler/graph/walk.h"

typedef struct {
    const Expr *const *vars;
    int count; /* or EVERY_VAR */
} Ranging;

enum { EVERY_VAR = -1 };

static const Expr *bound(const Expr *index, Ranging ranging, bool upper);

/* A checked value could be anything in its range, whatever it was read with. */
static bool ranges(const Expr *expr, Ranging ranging)
{
    if (expr->has_loads || !expr->is_total || (expr->has_vars && ranging.count == EVERY_VAR))
        return true;
    for (int i = 0; i < ranging.count; i++)
        if (expr_uses(expr, ranging.vars[i]))
            return true;
    return false;
}

static const Expr *bound_below(const Expr *size, Ranging ranging, bool upper)
{
    const Expr *largest = bound(size, ranging, true);
    return !upper ? expr_index(size->pool, 0) : largest ? expr_add_by(largest, -1) : NULL;
}

static const Expr *bound_extreme(const Expr *atom, Ranging ranging, bool upper)
{
    const Expr *a = bound(atom->args[0], ranging, upper), *b = bound(atom->args[1], ranging, upper);
    if (a && b)
        return expr_binary(atom->kind, a, b);
    return upper != (atom->kind == EXPR_MIN) ? NULL : a ? a : b;
}

static const Expr *bound_atom(const Expr *atom, Ranging ranging, bool upper)
{
    if (atom->kind == EXPR_VAR)
        return bound_below(atom->extent, ranging, upper);
    const Expr *a = atom->args[0], *b = atom->args[1];
    if (atom->kind == EXPR_MIN || atom->kind == EXPR_MAX)
        return bound_extreme(atom, ranging, upper);
    if (atom->kind == EXPR_CHECKED || (atom->kind == EXPR_MOD && b->range.low > 0))
        return bound_below(b, ranging, upper);
    if (atom->kind == EXPR_DIV && b->range.low >= 0 && !ranges(b, ranging) && (a = bound(a, ranging, upper)))
        return expr_div(a, b);
    int64_t end = upper ? atom->range.high : atom->range.low;
    /* A far end only echoes the limit on dimensions, and would wrap when it met a coefficient. */
    return end < INT32_MIN || end > INT32_MAX ? NULL : expr_index(atom->pool, end);
}

/* A product follows its factors only if the others cannot be negative. */
static const Expr *bound_term(ExprPool *pool, const Term *term, Ranging ranging, bool upper)
{
    int moving = 0, moving_signed = 0, fixed_signed = 0;
    const Expr *product = expr_index(pool, term->coefficient);
    for (int i = 0; i < term->degree; i++) {
        const Expr *factor = term->atoms[i];
        if (ranges(factor, ranging)) {
            moving++;
            moving_signed += factor->range.low < 0;
            factor = bound_atom(factor, ranging, upper == (term->coefficient > 0));
        } else {
            fixed_signed += factor->range.low < 0;
        }
        if (!factor)
            return NULL;
        product = expr_mul(product, factor);
    }
    return (moving && fixed_signed) || (moving > 1 && moving_signed) ? NULL : product;
}

static const Expr *bound(const Expr *index, Ranging ranging, bool upper)
{
    if (!index->is_index)
        return NULL;
    if (!ranges(index, ranging))
        return index;
    Polynomial terms;
    polynomial_of(&terms, index);
    const Expr *sum = expr_index(index->pool, 0);
    for (int t = 0; t < terms.count; t++) {
        const Expr *part = bound_term(index->pool, &terms.terms[t], ranging, upper);
        if (!part)
            return NULL;
        sum = expr_add(sum, part);
    }
    return sum->is_index && !ranges(sum, ranging) ? sum : NULL;
}

const Expr *bounds_lowest(const Expr *index, const Expr *const *vars, int var_count)
{
    return bound(index, (Ranging){vars, var_count}, false);
}

const Expr *bounds_highest(const Expr *index, const Expr *const *vars, int var_count)
{
    return bound(index, (Ranging){vars, var_count}, true);
}

const Expr *bounds_least(const Expr *index)
{
    return bound(index, (Ranging){NULL, EVERY_VAR}, false);
}

const Expr *bounds_greatest(const Expr *index)
{
    return bound(index, (Ranging){NULL, EVERY_VAR}, true);
}
