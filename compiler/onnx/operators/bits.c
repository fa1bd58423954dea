/* Operators on the bits of elements. */
#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/formula.h"

static const Expr *complement(const Expr *x)
{
    return expr_binary(EXPR_BIT_XOR, x, expr_integer(x->pool, x->type, -1));
}

static const Expr *shift(const Node *node, const Expr *const *x)
{
    return expr_binary(node_says(node, "direction", "LEFT") ? EXPR_SHIFT_LEFT : EXPR_SHIFT_RIGHT, x[0], x[1]);
}

static Status import_shift(Node *node)
{
    TRY(node_require(node, "direction"));
    if (dtype_kind(node->type) != NUMBER_UNSIGNED)
        return node_invalid("expected an unsigned type, got %s", dtype_name(node->type));
    return import_map(node);
}

static Status import_bit_cast(Node *node)
{
    Stage *input = node->inputs[0];
    DType type = DTYPE_F32;
    TRY(node_require(node, "to"));
    TRY(onnx_element_type(node_integer(node, "to", 0), &type));
    if (dtype_size(type) != dtype_size(input->type))
        return node_invalid("%s and %s differ in size", dtype_name(input->type), dtype_name(type));
    Stage *result = node_output(node, 0, type, shape_of(input));
    node_define(node, result, expr_bit_cast(type, expr_load(input, result->axes)));
    return OK;
}

const Operator bits_operators[] = {
    {"BitwiseAnd", "II", import_map, .formula = formula_fold, .kind = EXPR_BIT_AND},
    {"BitwiseOr", "II", import_map, .formula = formula_fold, .kind = EXPR_BIT_OR},
    {"BitwiseXor", "II", import_map, .formula = formula_fold, .kind = EXPR_BIT_XOR},
    {"BitwiseNot", "I", import_map, .function = complement},
    {"BitShift", "II", import_shift, "direction:LEFT|RIGHT", .formula = shift},
    {"BitCast", "A", import_bit_cast, .attributes = "to:type"},
    {0},
};
