/* Exponentials, and the circular and hyperbolic functions. Those that expressions lack are built from those
 * that they have. */
#include <math.h>

#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/formula.h"

static const Expr *plus(const Expr *x, double number)
{
    return expr_add(x, number_like(x, number));
}

static const Expr *times(const Expr *x, double number)
{
    return expr_mul(x, number_like(x, number));
}

static const Expr *tangent(const Expr *x)
{
    return expr_div(expr_unary(EXPR_SIN, x), expr_unary(EXPR_COS, x));
}

/* For t in [0, 1]. The first guess is within 0.005, and adding tan(atan(t) - angle) cubes the error. */
static const Expr *small_arctangent(const Expr *t)
{
    const Expr *angle = expr_div(t, plus(times(formula_square(t), 0.28), 1));
    for (int step = 0; step < (t->type == DTYPE_F64 ? 2 : 1); step++) {
        const Expr *slope = tangent(angle);
        angle = expr_add(angle, expr_div(expr_sub(t, slope), plus(expr_mul(t, slope), 1)));
    }
    return angle;
}

static const Expr *arctangent(const Expr *x)
{
    const Expr *size = formula_size(x), *is_steep = expr_less(number_like(x, 1), size);
    const Expr *angle = small_arctangent(expr_select(is_steep, formula_reciprocal(size), size));
    const Expr *complement = expr_sub(number_like(x, M_PI_2), angle);
    return formula_with_sign(expr_select(is_steep, complement, angle), x);
}

static const Expr *arcsine(const Expr *x)
{
    return arctangent(expr_div(x, expr_unary(EXPR_SQRT, expr_mul(formula_one_minus(x), plus(x, 1)))));
}

static const Expr *arccosine(const Expr *x)
{
    return times(arctangent(expr_unary(EXPR_SQRT, expr_div(formula_one_minus(x), plus(x, 1)))), 2);
}

/* Squaring exp(x / 2) after halving it overflows no sooner than the result does. */
static const Expr *hyperbolic_cosine(const Expr *x)
{
    const Expr *root = expr_unary(EXPR_EXP, times(expr_unary(EXPR_ABS, x), 0.5));
    const Expr *rising = expr_mul(times(root, 0.5), root);
    return expr_add(rising, expr_div(number_like(x, 0.25), rising));
}

/* A difference of exponentials would cancel near zero. */
static const Expr *hyperbolic_sine(const Expr *x)
{
    return expr_mul(expr_unary(EXPR_TANH, x), hyperbolic_cosine(x));
}

/* Both inverses tend to log(2x), which takes over long before the square of x overflows. */
static const Expr *unless_large(const Expr *x, const Expr *value)
{
    return expr_select(expr_less(number_like(x, 1e9), x), plus(expr_unary(EXPR_LOG, x), M_LN2), value);
}

static const Expr *area_sine(const Expr *x)
{
    const Expr *size = formula_size(x), *square = formula_square(x);
    const Expr *root_less_one = expr_div(square, plus(expr_unary(EXPR_SQRT, plus(square, 1)), 1));
    return formula_with_sign(unless_large(size, formula_log1p(expr_add(size, root_less_one))), x);
}

static const Expr *area_cosine(const Expr *x)
{
    const Expr *root = expr_mul(expr_unary(EXPR_SQRT, plus(x, -1)), expr_unary(EXPR_SQRT, plus(x, 1)));
    return unless_large(x, formula_log1p(expr_add(plus(x, -1), root)));
}

static const Expr *area_tangent(const Expr *x)
{
    return times(expr_sub(formula_log1p(x), formula_log1p(expr_unary(EXPR_NEG, x))), 0.5);
}

const Operator transcendental_operators[] = {
    {"Exp", "F", import_map, .formula = formula_unary, .kind = EXPR_EXP},
    {"Log", "F", import_map, .formula = formula_unary, .kind = EXPR_LOG},
    {"Erf", "F", import_map, .formula = formula_unary, .kind = EXPR_ERF},
    {"Sin", "F", import_map, .formula = formula_unary, .kind = EXPR_SIN},
    {"Cos", "F", import_map, .formula = formula_unary, .kind = EXPR_COS},
    {"Tanh", "F", import_map, .formula = formula_unary, .kind = EXPR_TANH},
    {"Tan", "F", import_map, .function = tangent},
    {"Asin", "F", import_map, .function = arcsine},
    {"Acos", "F", import_map, .function = arccosine},
    {"Atan", "F", import_map, .function = arctangent},
    {"Sinh", "F", import_map, .function = hyperbolic_sine},
    {"Cosh", "F", import_map, .function = hyperbolic_cosine},
    {"Asinh", "F", import_map, .function = area_sine},
    {"Acosh", "F", import_map, .function = area_cosine},
    {"Atanh", "F", import_map, .function = area_tangent},
    {0},
};
