/* The normal form of an index: a sum of products of atoms, with integer coefficients.
 *
 * An atom is a variable, a dimension, or a quotient, remainder, minimum, maximum or checked value. Terms and
 * atoms are ordered by structure, so the form does not depend on the order in which it was built. */
#pragma once

#include "compiler/graph/expr.h"

enum { MAX_DEGREE = 13, MAX_TERMS = 32 };

typedef struct {
    int64_t coefficient;
    int degree;
    const Expr *atoms[MAX_DEGREE];
} Term;

typedef struct {
    ExprPool *pool;
    bool overflowed; /* a coefficient or a limit above was passed, so the terms mean nothing */
    int count;
    Term terms[MAX_TERMS]; /* none is zero; the constant, if any, is last */
} Polynomial;

void polynomial_clear(Polynomial *polynomial, ExprPool *pool);
void polynomial_of(Polynomial *polynomial, const Expr *index);

/* NULL if it overflowed. */
const Expr *polynomial_expr(const Polynomial *polynomial);

void polynomial_add_term(Polynomial *sum, const Term *term);
/* sum += index * factor */
void polynomial_add_scaled(Polynomial *sum, const Expr *index, int64_t factor);
/* sum += a * factor */
void polynomial_add_product(Polynomial *sum, const Polynomial *a, const Term *factor);

/* The coefficient of the term with these atoms. */
int64_t polynomial_coefficient(const Polynomial *polynomial, const Term *term);

Term term_without(const Term *term, int place);
const Expr *term_expr(ExprPool *pool, const Term *term);

/* Whether `divisor` divides `term` exactly. */
bool term_divide(const Term *term, const Term *divisor, Term *out_quotient);
