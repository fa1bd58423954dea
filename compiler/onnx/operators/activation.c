/* Activation functions. Each passes NaN through unless its definition says otherwise. */
#include <math.h>

#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/formula.h"

static const Expr *attribute_like(const Node *node, const Expr *x, const char *name, double fallback)
{
    return number_like(x, node_real(node, name, fallback));
}

static const Expr *relu(const Expr *x)
{
    return expr_max(x, number_like(x, 0));
}

static const Expr *where_negative(const Expr *x, const Expr *value)
{
    return expr_select(formula_is_negative(x), value, x);
}

static const Expr *leaky_relu(const Node *node, const Expr *const *x)
{
    return where_negative(x[0], expr_mul(x[0], attribute_like(node, x[0], "alpha", 0.01)));
}

static const Expr *parametric_relu(const Node *node, const Expr *const *x)
{
    (void)node;
    return where_negative(x[0], expr_mul(x[0], x[1]));
}

static Status import_parametric_relu(Node *node)
{
    bool has_slope_per_channel = node->opset < 7 && node->inputs[1]->rank == 1 && node->inputs[0]->rank > 1;
    if (has_slope_per_channel)
        TRY(broadcast_align(node, 1, 1));
    TRY(broadcast_check(node, node->inputs[1], shape_of(node->inputs[0])));
    return import_map(node);
}

static const Expr *thresholded_relu(const Node *node, const Expr *const *x)
{
    return expr_select(expr_less(attribute_like(node, x[0], "alpha", 1), x[0]), x[0], number_like(x[0], 0));
}

/* alpha * (exp(x) - 1) */
static const Expr *exponential_tail(const Expr *alpha, const Expr *x)
{
    return expr_mul(alpha, expr_sub(expr_unary(EXPR_EXP, x), number_like(x, 1)));
}

static const Expr *elu(const Node *node, const Expr *const *x)
{
    return where_negative(x[0], exponential_tail(attribute_like(node, x[0], "alpha", 1), x[0]));
}

static const Expr *selu(const Node *node, const Expr *const *x)
{
    const Expr *alpha = attribute_like(node, x[0], "alpha", 1.67326319217681884765625);
    const Expr *gamma = attribute_like(node, x[0], "gamma", 1.05070102214813232421875);
    return expr_mul(gamma, where_negative(x[0], exponential_tail(alpha, x[0])));
}

static const Expr *celu(const Node *node, const Expr *const *x)
{
    const Expr *alpha = attribute_like(node, x[0], "alpha", 1);
    return where_negative(x[0], exponential_tail(alpha, expr_div(x[0], alpha)));
}

static const Expr *swish(const Node *node, const Expr *const *x)
{
    return expr_mul(x[0], formula_sigmoid(expr_mul(attribute_like(node, x[0], "alpha", 1), x[0])));
}

static const Expr *ramp(const Expr *x, double slope, double offset)
{
    const Expr *line = expr_add(expr_mul(x, number_like(x, slope)), number_like(x, offset));
    return expr_min(relu(line), number_like(x, 1));
}

static const Expr *hard_sigmoid(const Node *node, const Expr *const *x)
{
    return ramp(x[0], node_real(node, "alpha", 0.2), node_real(node, "beta", 0.5));
}

static const Expr *hard_swish(const Expr *x)
{
    return expr_mul(x, ramp(x, 1.0 / 6, 0.5));
}

/* log(1 + exp(x)), arranged not to overflow. */
static const Expr *softplus(const Expr *x)
{
    return expr_add(relu(x),
                    formula_log1p(expr_unary(EXPR_EXP, expr_unary(EXPR_NEG, expr_unary(EXPR_ABS, x)))));
}

static const Expr *mish(const Expr *x)
{
    return expr_mul(x, expr_unary(EXPR_TANH, softplus(x)));
}

static const Expr *softsign(const Expr *x)
{
    return expr_div(x, expr_add(number_like(x, 1), expr_unary(EXPR_ABS, x)));
}

static const Expr *gelu(const Node *node, const Expr *const *operands)
{
    const Expr *x = operands[0], *step = expr_unary(EXPR_ERF, expr_mul(x, number_like(x, M_SQRT1_2)));
    if (node_says(node, "approximate", "tanh")) {
        const Expr *cubic = expr_add(x, expr_mul(expr_mul(formula_square(x), x), number_like(x, 0.044715)));
        step = expr_unary(EXPR_TANH, expr_mul(cubic, number_like(x, sqrt(M_2_PI))));
    }
    return expr_mul(expr_mul(x, number_like(x, 0.5)), expr_add(number_like(x, 1), step));
}

static const Expr *shrink(const Node *node, const Expr *const *operands)
{
    const Expr *x = dtype_is_float(node->type) ? operands[0] : expr_cast(DTYPE_F64, operands[0]);
    const Expr *limit = attribute_like(node, x, "lambd", 0.5), *bias = attribute_like(node, x, "bias", 0);
    const Expr *otherwise = expr_select(expr_less(limit, x), expr_sub(x, bias), number_like(x, 0));
    return expr_select(expr_less(x, expr_unary(EXPR_NEG, limit)), expr_add(x, bias), otherwise);
}

const Operator activation_operators[] = {
    {"Relu", "N", import_map, .function = relu},
    {"LeakyRelu", "F", import_map, "alpha:float", .formula = leaky_relu},
    {"PRelu", "NN", import_parametric_relu, .formula = parametric_relu},
    {"ThresholdedRelu", "F", import_map, "alpha:float", .formula = thresholded_relu},
    {"Elu", "F", import_map, "alpha:float", .formula = elu},
    {"Selu", "F", import_map, "alpha:float gamma:float", .formula = selu},
    {"Celu", "F", import_map, "alpha:float", .formula = celu},
    {"Sigmoid", "F", import_map, .function = formula_sigmoid},
    {"Swish", "F", import_map, "alpha:float", .formula = swish},
    {"HardSigmoid", "F", import_map, "alpha:float beta:float", .formula = hard_sigmoid},
    {"HardSwish", "F", import_map, .function = hard_swish},
    {"Softplus", "F", import_map, .function = softplus},
    {"Mish", "F", import_map, .function = mish},
    {"Softsign", "F", import_map, .function = softsign},
    {"Gelu", "F", import_map, "approximate:none|tanh", .formula = gelu},
    {"Shrink", "N", import_map, "lambd:float bias:float", .formula = shrink},
    {0},
};
