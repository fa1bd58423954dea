#include "compiler/graph/indices/polynomial.h"

#include <string.h>

#include "compiler/graph/intern.h"

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_exprs(const Expr *a, const Expr *b)
{
    if (a == b)
        return 0;
    if (a->kind != b->kind)
        return compare_numbers(b->kind, a->kind);
    if (a->kind == EXPR_CONSTANT)
        return compare_numbers(a->value.integer, b->value.integer);
    for (int i = 0; i < a->count && a->kind != EXPR_CHECKED; i++)
        if (a->args[i] != b->args[i])
            return compare_exprs(a->args[i], b->args[i]);
    return compare_numbers(a->id, b->id);
}

static int compare_terms(const Term *a, const Term *b)
{
    for (int i = 0; i < a->degree && i < b->degree; i++)
        if (a->atoms[i] != b->atoms[i])
            return compare_exprs(a->atoms[i], b->atoms[i]);
    return compare_numbers(b->degree, a->degree);
}

static bool term_insert(Term *term, const Expr *atom)
{
    if (term->degree == MAX_DEGREE)
        return false;
    int place = term->degree++;
    for (; place > 0 && compare_exprs(term->atoms[place - 1], atom) > 0; place--)
        term->atoms[place] = term->atoms[place - 1];
    term->atoms[place] = atom;
    return true;
}

Term term_without(const Term *term, int place)
{
    Term rest = *term;
    rest.degree--;
    for (int i = place; i < rest.degree; i++)
        rest.atoms[i] = term->atoms[i + 1];
    return rest;
}

bool term_divide(const Term *term, const Term *divisor, Term *out_quotient)
{
    if (term->coefficient == INT64_MIN || term->coefficient % divisor->coefficient)
        return false;
    *out_quotient = (Term){.coefficient = term->coefficient / divisor->coefficient};
    int matched = 0;
    for (int i = 0; i < term->degree; i++) {
        if (matched < divisor->degree && term->atoms[i] == divisor->atoms[matched])
            matched++;
        else
            out_quotient->atoms[out_quotient->degree++] = term->atoms[i];
    }
    return matched == divisor->degree;
}

const Expr *term_expr(ExprPool *pool, const Term *term)
{
    const Expr *coefficient = expr_index(pool, term->coefficient);
    if (!term->degree)
        return coefficient;
    const Expr *product = term->atoms[0];
    for (int i = 1; i < term->degree; i++)
        product = expr_intern_pair(EXPR_MUL, DTYPE_I64, true, product, term->atoms[i]);
    return term->coefficient == 1 ? product
                                  : expr_intern_pair(EXPR_MUL, DTYPE_I64, true, product, coefficient);
}

void polynomial_clear(Polynomial *polynomial, ExprPool *pool)
{
    polynomial->pool = pool;
    polynomial->overflowed = false;
    polynomial->count = 0;
}

void polynomial_add_term(Polynomial *sum, const Term *term)
{
    if (!term->coefficient)
        return;
    int place = 0;
    while (place < sum->count && compare_terms(&sum->terms[place], term) < 0)
        place++;
    Term *slot = &sum->terms[place];
    if (place < sum->count && compare_terms(slot, term) == 0) {
        sum->overflowed |= __builtin_add_overflow(slot->coefficient, term->coefficient, &slot->coefficient);
        if (!slot->coefficient)
            memmove(slot, slot + 1, sizeof *slot * (size_t)(--sum->count - place));
    } else if (sum->count == MAX_TERMS) {
        sum->overflowed = true;
    } else {
        memmove(slot + 1, slot, sizeof *slot * (size_t)(sum->count++ - place));
        *slot = *term;
    }
}

/* Multiplies `term` by a product in normal form. An atom with one possible value counts as that value. */
static bool gather_factors(Term *term, const Expr *product)
{
    if (product->kind == EXPR_MUL)
        return gather_factors(term, product->args[0]) && gather_factors(term, product->args[1]);
    if (product->range.low == product->range.high && product->kind != EXPR_CHECKED)
        return !__builtin_mul_overflow(term->coefficient, product->range.low, &term->coefficient);
    return term_insert(term, product);
}

void polynomial_add_scaled(Polynomial *sum, const Expr *index, int64_t factor)
{
    if (!index->is_index) {
        sum->overflowed = true;
    } else if (index->kind == EXPR_ADD) {
        polynomial_add_scaled(sum, index->args[0], factor);
        polynomial_add_scaled(sum, index->args[1], factor);
    } else {
        Term term = {.coefficient = factor};
        sum->overflowed |= !gather_factors(&term, index);
        polynomial_add_term(sum, &term);
    }
}

void polynomial_of(Polynomial *polynomial, const Expr *index)
{
    polynomial_clear(polynomial, index->pool);
    polynomial_add_scaled(polynomial, index, 1);
}

void polynomial_add_product(Polynomial *sum, const Polynomial *a, const Term *factor)
{
    sum->overflowed |= a->overflowed;
    for (int t = 0; t < a->count; t++) {
        Term term = a->terms[t];
        sum->overflowed |= __builtin_mul_overflow(term.coefficient, factor->coefficient, &term.coefficient);
        for (int i = 0; i < factor->degree; i++)
            sum->overflowed |= !term_insert(&term, factor->atoms[i]);
        polynomial_add_term(sum, &term);
    }
}

int64_t polynomial_coefficient(const Polynomial *polynomial, const Term *term)
{
    for (int t = 0; t < polynomial->count; t++)
        if (compare_terms(&polynomial->terms[t], term) == 0)
            return polynomial->terms[t].coefficient;
    return 0;
}

const Expr *polynomial_expr(const Polynomial *polynomial)
{
    if (polynomial->overflowed)
        return NULL;
    if (!polynomial->count)
        return expr_index(polynomial->pool, 0);
    const Expr *sum = term_expr(polynomial->pool, &polynomial->terms[0]);
    for (int t = 1; t < polynomial->count; t++)
        sum = expr_intern_pair(EXPR_ADD, DTYPE_I64, true, sum,
                               term_expr(polynomial->pool, &polynomial->terms[t]));
    return sum;
}
