/* The products that ONNX Runtime's optimisers join with what comes before or after them. */
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/window.h"

#define ACTIVATIONS "activation:Relu|Tanh|Sigmoid|LeakyRelu|HardSigmoid"

static Stage *transposed_if(Node *node, const char *attribute, Stage *matrices)
{
    if (!node_integer(node, attribute, 0) || matrices->rank < 2)
        return matrices;
    int rows = matrices->rank - 2;
    Stage *view =
        node_helper(node, attribute, matrices->type, tuple_swapping(shape_of(matrices), rows, rows + 1));
    return node_define(node, view, read_at(matrices, tuple_swapping(axes_of(view), rows, rows + 1)));
}

static Status import_fused_matmul(Node *node)
{
    Stage *left = transposed_if(node, "transA", node->inputs[0]);
    Stage *right = transposed_if(node, "transB", node->inputs[1]), *product = NULL;
    TRY(compose(node, &product, OPERANDS(left, right), "product = MatMul"));
    Stage *result = node_output(node, 0, node->type, shape_of(product));
    const Expr *element = read_at(product, axes_of(result));
    node_define(node, result, expr_mul(element, number_like(element, node_real(node, "alpha", 1))));
    return OK;
}

/* The parameters are LeakyRelu's slope, HardSigmoid's slope and offset, or Clip's bounds. */
static Status activate(Node *node, Stage *value, double first, double second)
{
    TRY(node_require(node, "activation"));
    if (node_says(node, "activation", "LeakyRelu"))
        return compose(node, NULL, OPERANDS(value), "0 = LeakyRelu alpha=%a", first);
    if (node_says(node, "activation", "HardSigmoid"))
        return compose(node, NULL, OPERANDS(value), "0 = HardSigmoid alpha=%a beta=%a", first, second);
    if (node_says(node, "activation", "Clip"))
        return compose(node, NULL, OPERANDS(value), "0 = Clip min=%a max=%a", first, second);
    return compose(node, NULL, OPERANDS(value), "0 = %s",
                   attribute_text(node->arena, node_attribute(node, "activation")));
}

static Status import_fused_gemm(Node *node)
{
    Stage *product = NULL;
    TRY(compose(node, &product, OPERANDS(node->inputs[0], node->inputs[1], node->inputs[2]),
                "product = Gemm alpha=@ beta=@ transA=@ transB=@"));
    double slope =
        node_real(node, "activation_alpha", node_says(node, "activation", "LeakyRelu") ? 0.01 : 0.2);
    return activate(node, product, slope, node_real(node, "activation_beta", 0.5));
}

static Status import_fused_convolution(Node *node)
{
    const Onnx__Attribute *given = node_attribute(node, "activation_params");
    size_t count = given ? given->n_reals : 0, needed = node_says(node, "activation", "LeakyRelu");
    if (node_says(node, "activation", "HardSigmoid") || node_says(node, "activation", "Clip"))
        needed = 2;
    if (count < needed)
        return node_invalid("activation_params: expected %zu numbers, got %zu", needed, count);
    Stage *sum = NULL;
    TRY(compose(node, &sum, OPERANDS(node->inputs[0], node->inputs[1], node->inputs[2]),
                "convolved = Conv auto_pad=@ dilations=@ group=@ kernel_shape=@ pads=@ strides=@"));
    if (node->inputs[3])
        TRY(compose(node, &sum, OPERANDS(sum, node->inputs[3]), "sum = Add"));
    return activate(node, sum, count > 0 ? given->reals[0] : 0, count > 1 ? given->reals[1] : 0);
}

/* A quantised tensor, in the order of DynamicQuantizeLinear's outputs. */
enum { INTEGERS, SCALE, ZERO_POINT, QUANTIZED_PARTS };

static Status multiply_quantized(Node *node, Stage *const *left, Stage *const *right, Stage *bias)
{
    Stage *value = NULL, *scale = NULL;
    TRY(compose(node, &value, OPERANDS(left[INTEGERS], right[INTEGERS], left[ZERO_POINT], right[ZERO_POINT]),
                "product = MatMulInteger"));
    TRY(compose(node, &scale, OPERANDS(left[SCALE], right[SCALE]), "scale = Mul"));
    TRY(compose(node, &value, OPERANDS(value, scale), "real = CastLike"));
    TRY(compose(node, &value, OPERANDS(value, scale), "%s = Mul", bias ? "scaled" : "0"));
    return bias ? compose(node, NULL, OPERANDS(value, bias), "0 = Add") : OK;
}

static Status import_integer_product(Node *node)
{
    Stage *const *x = node->inputs;
    return multiply_quantized(node, (Stage *[]){x[0], x[2], x[4]}, (Stage *[]){x[1], x[3], x[5]}, x[6]);
}

static Status import_quantizing_product(Node *node)
{
    Stage *left[QUANTIZED_PARTS] = {0};
    TRY(compose(node, left, OPERANDS(node->inputs[0]), "integers step zero = DynamicQuantizeLinear"));
    return multiply_quantized(node, left, node->inputs + 1, node->inputs[1 + QUANTIZED_PARTS]);
}

const Operator contributed_products_operators[] = {
    {"com.microsoft.FusedMatMul", "FF", import_fused_matmul,
     .attributes = "alpha:float transA:int transB:int transBatchA:0 transBatchB:0"},
    {"com.microsoft.FusedGemm", "FF|F", import_fused_gemm,
     .attributes = "alpha:float beta:float transA:int transB:int activation_alpha:float "
                   "activation_beta:float " ACTIVATIONS},
    {"com.microsoft.FusedConv", "FF|FF", import_fused_convolution,
     .attributes = WINDOW_ATTRIBUTES " group:int activation_params:floats " ACTIVATIONS "|Clip"},
    {"com.microsoft.MatMulIntegerToFloat", "iiFF|iiF", .import = import_integer_product},
    {"com.microsoft.DynamicQuantizeMatMul", "FiF|iF", .import = import_quantizing_product},
    {0},
};
