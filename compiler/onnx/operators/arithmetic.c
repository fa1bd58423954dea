/* Elementwise arithmetic, rounding and conversion. */
#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/formula.h"

static const Expr *divide(const Node *node, const Expr *const *x)
{
    (void)node;
    return formula_divide(x[0], x[1]);
}

/* With `fmod` the remainder takes the dividend's sign, and otherwise the divisor's. */
static const Expr *modulo(const Node *node, const Expr *const *x)
{
    if (!node_integer(node, "fmod", 0))
        return expr_mod(x[0], x[1]);
    if (dtype_is_float(node->type))
        return formula_with_sign(expr_mod(formula_size(x[0]), expr_unary(EXPR_ABS, x[1])), x[0]);
    const Expr *floored = expr_mod(x[0], x[1]);
    const Expr *is_right = expr_or(expr_equal(formula_is_negative(x[0]), formula_is_negative(x[1])),
                                   expr_equal(floored, number_like(floored, 0)));
    return expr_select(is_right, floored, expr_sub(floored, x[1]));
}

static const Expr *power(const Node *node, const Expr *const *x)
{
    const Expr *base = x[0], *known = expr_cast(DTYPE_F64, x[1]);
    bool is_float = dtype_is_float(node->type);
    if (known == number_like(known, 1))
        return base;
    if (known == number_like(known, 2))
        return formula_square(base);
    if (known == number_like(known, 3))
        return expr_mul(formula_square(base), base);
    if (known == number_like(known, 0.5) && is_float)
        return expr_select(formula_is_infinite(base), expr_unary(EXPR_ABS, base),
                           expr_unary(EXPR_SQRT, base));
    /* A large integer loses its parity in f32, and with it the sign of a negative base's power. */
    const Expr *narrowed = expr_cast(base->type, x[1]);
    if (is_float && (dtype_is_float(x[1]->type) || expr_cast(DTYPE_F64, narrowed) == known))
        return expr_binary(EXPR_POW, base, narrowed);
    return expr_binary(EXPR_POW, expr_cast(DTYPE_F64, base), known);
}

static const Expr *mean(const Node *node, const Expr *const *x)
{
    return expr_div(formula_fold(node, x), number_like(x[0], node->input_count));
}

/* A zero or a NaN is its own sign. Its floor is the same, and has no gradient. */
static const Expr *sign(const Expr *x)
{
    const Expr *itself = dtype_is_float(x->type) ? expr_unary(EXPR_FLOOR, x) : x;
    const Expr *otherwise = expr_select(formula_is_negative(x), number_like(x, -1), itself);
    return expr_select(expr_less(number_like(x, 0), x), number_like(x, 1), otherwise);
}

static const Expr *clip_at(const Node *node, ExprKind kind, const Expr *x, const Expr *bound,
                           const char *attribute)
{
    if (node_attribute(node, attribute))
        bound = number_like(x, node_real(node, attribute, 0));
    return bound ? expr_binary(kind, x, bound) : x;
}

static const Expr *clip(const Node *node, const Expr *const *x)
{
    return clip_at(node, EXPR_MIN, clip_at(node, EXPR_MAX, x[0], x[1], "min"), x[2], "max");
}

/* Also CastLike. The other attributes concern only 8-bit floats. */
static Status import_cast(Node *node)
{
    DType type = DTYPE_F32;
    if (node->input_count > 1)
        type = node->inputs[1]->type;
    else
        TRY(status_context(onnx_element_type(node_integer(node, "to", 0), &type), "attribute to"));
    Stage *result = node_output(node, 0, type, shape_of(node->inputs[0]));
    node_define(node, result, read_at(node->inputs[0], axes_of(result)));
    return OK;
}

const Operator arithmetic_operators[] = {
    {"Add", "NN", import_map, OLD_BROADCAST, .formula = formula_fold, .kind = EXPR_ADD},
    {"Sub", "NN", import_map, OLD_BROADCAST, .formula = formula_fold, .kind = EXPR_SUB},
    {"Mul", "NN", import_map, OLD_BROADCAST, .formula = formula_fold, .kind = EXPR_MUL},
    {"Div", "NN", import_map, OLD_BROADCAST, .formula = divide},
    {"Mod", "NN", import_map, "fmod:int", .formula = modulo},
    {"Pow", "Nn", import_map, OLD_BROADCAST, .formula = power},
    {"Sum", "N*", import_map, .formula = formula_fold, .kind = EXPR_ADD},
    {"Mean", "F*", import_map, .formula = mean, .kind = EXPR_ADD},
    {"Max", "N*", import_map, .formula = formula_fold, .kind = EXPR_MAX},
    {"Min", "N*", import_map, .formula = formula_fold, .kind = EXPR_MIN},
    {"Clip", "N|NN", import_map, "min:float max:float", .formula = clip},
    {"Neg", "N", import_map, .formula = formula_unary, .kind = EXPR_NEG},
    {"Abs", "N", import_map, .formula = formula_unary, .kind = EXPR_ABS},
    {"Sign", "N", import_map, .function = sign},
    {"Floor", "F", import_map, .formula = formula_unary, .kind = EXPR_FLOOR},
    {"Ceil", "F", import_map, .formula = formula_unary, .kind = EXPR_CEIL},
    {"Round", "F", import_map, .formula = formula_unary, .kind = EXPR_ROUND},
    {"Sqrt", "F", import_map, .formula = formula_unary, .kind = EXPR_SQRT},
    {"Reciprocal", "F", import_map, .function = formula_reciprocal},
    {"Cast", "A", import_cast, .attributes = "to:type saturate:int round_mode:string"},
    {"CastLike", "Aa", import_cast, .attributes = "saturate:int round_mode:string"},
    {0},
};
