#include "compiler/onnx/support/formula.h"

#include <math.h>

#include "compiler/graph/scalar.h"
#include "compiler/onnx/operator.h"

const Expr *number_like(const Expr *x, double value)
{
    return expr_real(x->pool, x->type, value);
}

const Expr *identity_of(ExprPool *pool, ExprKind combiner, DType type)
{
    return expr_constant(pool, type, scalar_identity(combiner, type));
}

const Expr *formula_is_negative(const Expr *x)
{
    return expr_less(x, number_like(x, 0));
}

const Expr *formula_is_nan(const Expr *x)
{
    return expr_not(expr_equal(x, x));
}

const Expr *formula_is_infinite(const Expr *x)
{
    return expr_equal(expr_unary(EXPR_ABS, x), number_like(x, INFINITY));
}

const Expr *formula_square(const Expr *x)
{
    return expr_mul(x, x);
}

const Expr *formula_reciprocal(const Expr *x)
{
    return expr_div(number_like(x, 1), x);
}

const Expr *formula_one_minus(const Expr *x)
{
    return expr_sub(number_like(x, 1), x);
}

const Expr *formula_sigmoid(const Expr *x)
{
    return formula_reciprocal(expr_add(number_like(x, 1), expr_unary(EXPR_EXP, expr_unary(EXPR_NEG, x))));
}

/* SplitMix64's output for the state that it has after `x` steps. */
const Expr *formula_hash(const Expr *x)
{
    static const struct {
        uint64_t factor;
        int shift;
    } rounds[] = {{0x9e3779b97f4a7c15, 30}, {0xbf58476d1ce4e5b9, 27}, {0x94d049bb133111eb, 31}};
    for (int i = 0; i < COUNT_OF(rounds); i++) {
        x = expr_mul_by(x, (int64_t)rounds[i].factor);
        x = expr_binary(EXPR_BIT_XOR, x, expr_binary(EXPR_SHIFT_RIGHT, x, number_like(x, rounds[i].shift)));
    }
    return x;
}

const Expr *formula_with_sign(const Expr *size, const Expr *x)
{
    return expr_select(formula_is_negative(x), expr_unary(EXPR_NEG, size), size);
}

const Expr *formula_size(const Expr *x)
{
    return formula_with_sign(x, x);
}

/* The signs are tested first, so that dividing one size by another needs no guard on the remainder. */
const Expr *formula_divide(const Expr *a, const Expr *b)
{
    const Expr *floored = expr_div(a, b);
    if (dtype_kind(a->type) != NUMBER_SIGNED)
        return floored;
    const Expr *is_inexact = expr_not(expr_equal(expr_mod(a, b), number_like(a, 0)));
    return expr_select(expr_equal(formula_is_negative(a), formula_is_negative(b)), floored,
                       expr_add(floored, expr_cast(a->type, is_inexact)));
}

/* Corrects the logarithm, to first order, for what rounding 1 + x lost. */
const Expr *formula_log1p(const Expr *x)
{
    const Expr *one = number_like(x, 1), *sum = expr_add(one, x), *logarithm = expr_unary(EXPR_LOG, sum);
    const Expr *lost = expr_sub(x, expr_sub(sum, one));
    return expr_select(formula_is_infinite(logarithm), logarithm, expr_add(logarithm, expr_div(lost, sum)));
}

const Expr *formula_unary(const Node *node, const Expr *const *x)
{
    return expr_unary(node->row->kind, x[0]);
}

const Expr *formula_fold(const Node *node, const Expr *const *x)
{
    const Expr *result = x[0];
    for (int i = 1; i < node->input_count; i++)
        result = expr_binary(node->row->kind, result, x[i]);
    return result;
}
