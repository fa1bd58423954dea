#include "compiler/graph/indices/index.h"

#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/indices/interval.h"
#include "compiler/graph/indices/polynomial.h"
#include "compiler/graph/intern.h"
#include "compiler/graph/walk.h"

typedef struct {
    const Expr *quotient, *remainder;
} Division;

static bool contains_terms(const Polynomial *whole, const Polynomial *part)
{
    for (int t = 0; t < part->count; t++)
        if (part->terms[t].degree &&
            polynomial_coefficient(whole, &part->terms[t]) != part->terms[t].coefficient)
            return false;
    return !part->overflowed;
}

/* Each sum with a remainder in it asks for this, and dividing makes more sums, so it is worked out only once.
 */
static const Expr *multiple_below(const Expr *remainder)
{
    ExprMap *known = expr_pool_multiples(remainder->pool);
    const Expr *multiple = expr_map_get(known, remainder), *divisor = remainder->args[1];
    if (!multiple) {
        multiple = expr_mul(expr_div(remainder->args[0], divisor), divisor);
        expr_map_put(known, remainder, multiple);
    }
    return multiple;
}

/* Replaces one (a / b) * b + a % b by a. This is what undoes a reshape or a fused loop in an address. */
static bool rejoin_remainder(Polynomial *sum, int term_place, int atom_place)
{
    Term term = sum->terms[term_place], factor = term_without(&term, atom_place);
    const Expr *a = term.atoms[atom_place]->args[0], *b = term.atoms[atom_place]->args[1];
    if (b->range.low <= 0 || term.coefficient == INT64_MIN)
        return false;
    Polynomial piece, wanted;
    polynomial_of(&piece, multiple_below(term.atoms[atom_place]));
    polynomial_clear(&wanted, sum->pool);
    polynomial_add_product(&wanted, &piece, &factor);
    if (!contains_terms(sum, &wanted))
        return false;
    polynomial_add_product(sum, &wanted, &(Term){.coefficient = -1});
    term.coefficient = -term.coefficient;
    polynomial_add_term(sum, &term);
    polynomial_of(&piece, a);
    polynomial_add_product(sum, &piece, &factor);
    return true;
}

static bool rejoin_any_remainder(Polynomial *sum)
{
    for (int t = 0; t < sum->count && sum->count > 1 && !sum->overflowed; t++)
        for (int i = 0; i < sum->terms[t].degree; i++)
            if (sum->terms[t].atoms[i]->kind == EXPR_MOD && rejoin_remainder(sum, t, i))
                return true;
    return false;
}

static const Expr *add_scaled(const Expr *a, const Expr *b, int64_t factor)
{
    Polynomial sum;
    polynomial_of(&sum, a);
    polynomial_add_scaled(&sum, b, factor);
    while (rejoin_any_remainder(&sum))
        continue;
    return polynomial_expr(&sum);
}

static const Expr *multiply(const Expr *a, const Expr *b)
{
    Polynomial left, right, product;
    polynomial_of(&left, a);
    polynomial_of(&right, b);
    polynomial_clear(&product, a->pool);
    for (int t = 0; t < right.count; t++)
        polynomial_add_product(&product, &left, &right.terms[t]);
    return polynomial_expr(&product);
}

/* Writes a as quotient * b + remainder, moving to the quotient whatever b plainly divides. */
static Division take_multiples(const Expr *a, const Expr *b)
{
    Polynomial rest, divisor, quotient, multiple;
    polynomial_of(&rest, a);
    polynomial_of(&divisor, b);
    polynomial_clear(&quotient, a->pool);
    for (int t = 0; t < rest.count && divisor.count; t++) {
        Term part = {0};
        if (!rest.terms[t].degree && b->kind == EXPR_CONSTANT)
            part.coefficient = floor_divide(rest.terms[t].coefficient, b->value.integer);
        else if (!term_divide(&rest.terms[t], &divisor.terms[0], &part))
            continue;
        polynomial_clear(&multiple, a->pool);
        polynomial_add_product(&multiple, &divisor, &part);
        if (part.coefficient && contains_terms(&rest, &multiple) && !rest.overflowed) {
            polynomial_add_term(&quotient, &part);
            polynomial_add_product(&rest, &multiple, &(Term){.coefficient = -1});
            t = -1;
        }
    }
    if (rest.overflowed || quotient.overflowed)
        return (Division){expr_index(a->pool, 0), a};
    return (Division){polynomial_expr(&quotient), polynomial_expr(&rest)};
}

static bool is_below(const Expr *a, const Expr *b)
{
    return bounds_ordered(expr_index(a->pool, 0), a, 0) && bounds_ordered(a, b, 1);
}

static int64_t common_factor(int64_t a, int64_t b)
{
    return b ? common_factor(b, a % b) : a < 0 ? -a : a;
}

/* (8 * i + j) / 16 is i / 2 when j < 8: the part below a common factor cannot carry. */
static bool divide_by_common_factor(const Expr *a, int64_t divisor, Division *out)
{
    Polynomial terms;
    polynomial_of(&terms, a);
    for (int t = 0; t < terms.count && terms.terms[t].degree; t++) {
        int64_t factor = common_factor(terms.terms[t].coefficient, divisor);
        const Expr *unit = expr_index(a->pool, factor);
        if (factor == 1 || factor == divisor)
            continue;
        Division parts = take_multiples(a, unit);
        if (is_below(parts.remainder, unit)) {
            out->quotient = expr_div_by(parts.quotient, divisor / factor);
            out->remainder =
                expr_add(expr_mul(expr_mod_by(parts.quotient, divisor / factor), unit), parts.remainder);
            return true;
        }
    }
    return false;
}

static const Expr *atom(ExprKind kind, const Expr *a, const Expr *b)
{
    const Expr *node = expr_intern_pair(kind, DTYPE_I64, true, a, b);
    return node->range.low == node->range.high && node->is_total ? expr_index(a->pool, node->range.low)
                                                                 : node;
}

/* Nothing in `a` is a plain multiple of `b`, which is positive. */
static Division divide_rest(const Expr *a, const Expr *b)
{
    Division result = {expr_index(a->pool, 0), a};
    if (is_below(a, b) || (b->kind == EXPR_CONSTANT && divide_by_common_factor(a, b->value.integer, &result)))
        return result;
    bool nested = (a->kind == EXPR_DIV || a->kind == EXPR_MOD) && a->args[1]->range.low > 0;
    result.quotient = atom(EXPR_DIV, a, b);
    if (nested && a->kind == EXPR_DIV)
        result.quotient = expr_div(a->args[0], expr_mul(a->args[1], b));
    if (result.quotient->kind == EXPR_CONSTANT)
        result.remainder = expr_sub(a, expr_mul(result.quotient, b));
    else if (nested && a->kind == EXPR_MOD && expr_is(take_multiples(a->args[1], b).remainder, 0))
        result.remainder = expr_mod(a->args[0], b);
    else
        result.remainder = atom(EXPR_MOD, a, b);
    return result;
}

static const Expr *divide(ExprKind kind, const Expr *a, const Expr *b)
{
    if (expr_is(a, 0) || expr_is(b, 0))
        return expr_index(a->pool, 0);
    if (b->range.low <= 0)
        return atom(kind, a, b);
    Division plain = take_multiples(a, b), rest = divide_rest(plain.remainder, b);
    return kind == EXPR_MOD ? rest.remainder : expr_add(plain.quotient, rest.quotient);
}

static const Expr *extreme(ExprKind kind, const Expr *a, const Expr *b)
{
    if (bounds_ordered(a, b, 0))
        return kind == EXPR_MIN ? a : b;
    if (bounds_ordered(b, a, 0))
        return kind == EXPR_MIN ? b : a;
    return atom(kind, a, b);
}

const Expr *index_apply(ExprKind kind, const Expr *a, const Expr *b)
{
    switch (kind) {
    case EXPR_ADD: return add_scaled(a, b, 1);
    case EXPR_SUB: return add_scaled(a, b, -1);
    case EXPR_MUL: return multiply(a, b);
    case EXPR_DIV:
    case EXPR_MOD: return divide(kind, a, b);
    case EXPR_MIN:
    case EXPR_MAX: return extreme(kind, a, b);
    default: return NULL;
    }
}

bool index_step(const Expr *index, const Expr *var, int64_t *out_step)
{
    Polynomial terms;
    polynomial_of(&terms, index);
    *out_step = 0;
    if (terms.overflowed)
        return !expr_uses(index, var);
    for (int t = 0; t < terms.count; t++) {
        const Term *term = &terms.terms[t];
        if (term->degree == 1 && term->atoms[0] == var) {
            *out_step = term->coefficient;
            continue;
        }
        for (int i = 0; i < term->degree; i++)
            if (expr_uses(term->atoms[i], var))
                return false;
    }
    return true;
}
