/* Operators that make a tensor from attributes, sizes or a few numbers. */
#include <math.h>

#include "compiler/graph/scalar.h"
#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/compose.h"

static Status attribute_tensor(const Node *node, const Onnx__Attribute *value, Tensor *out_tensor)
{
    switch (value->kind) {
    case ONNX__ATTRIBUTE__KIND__FLOAT:
        *out_tensor = (Tensor){.type = DTYPE_F32, .data = (void *)&value->real};
        break;
    case ONNX__ATTRIBUTE__KIND__INT:
        *out_tensor = (Tensor){.type = DTYPE_I64, .data = (void *)&value->integer};
        break;
    case ONNX__ATTRIBUTE__KIND__FLOATS:
        *out_tensor = (Tensor){NULL, DTYPE_F32, 1, {(int64_t)value->n_reals}, value->reals};
        break;
    case ONNX__ATTRIBUTE__KIND__INTS:
        *out_tensor = (Tensor){NULL, DTYPE_I64, 1, {(int64_t)value->n_integers}, value->integers};
        break;
    default: return onnx_read_tensor(node->arena, node->file, value->tensor, out_tensor);
    }
    return OK;
}

static Status import_constant(Node *node)
{
    if (node->proto->n_attributes != 1)
        return node_invalid("expected one attribute, got %zu", node->proto->n_attributes);
    Tensor tensor;
    TRY(attribute_tensor(node, node->proto->attributes[0], &tensor));
    tensor.name = node->proto->outputs[0];
    node->outputs[0] = graph_constant(node->graph, &tensor);
    return OK;
}

static Status import_constant_of_shape(Node *node)
{
    Tuple shape;
    TRY(evaluate_tuple(node, "shape", 0, &shape));
    TRY(node_check_shape(node, shape));
    float zero = 0;
    Tensor value = {.type = DTYPE_F32, .data = &zero};
    if (node_attribute(node, "value"))
        TRY(attribute_tensor(node, node_attribute(node, "value"), &value));
    if (tensor_count(&value) != 1)
        return node_invalid("value: expected one element");
    const Expr *element =
        expr_constant(node->pool, dtype_widened(value.type), scalar_read(value.type, value.data, 0));
    node_define(node, node_output(node, 0, value.type, shape), element);
    return OK;
}

static int clamp_axis(int64_t axis, int rank)
{
    if (axis < 0)
        axis += rank;
    return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

static Status import_shape(Node *node)
{
    const Stage *input = node->inputs[0];
    int start = clamp_axis(node_integer(node, "start", 0), input->rank);
    int end = clamp_axis(node_integer(node, "end", input->rank), input->rank);
    compose_list(node, NULL, tuple_part(shape_of(input), start, end));
    return OK;
}

static Status import_size(Node *node)
{
    node_define(node, node_output(node, 0, DTYPE_I64, (Tuple){0}), stage_count(node->inputs[0], node->pool));
    return OK;
}

typedef struct {
    const Expr *start, *step, *count;
} Progression;

static Status read_integer_range(Node *node, Progression *out_range)
{
    const Expr *operands[3] = {0};
    for (int i = 0; i < COUNT_OF(operands); i++) {
        TRY(evaluate_index(node, node->inputs[i], &operands[i]));
        if (graph_value(operands[i]) > MAX_ELEMENTS || graph_value(operands[i]) < -MAX_ELEMENTS)
            return node_lacks("ranges of integers beyond 2^48");
    }
    int64_t step = graph_fix(node->graph, operands[2]);
    if (step == 0)
        return node_invalid("delta is 0");
    const Expr *distance = expr_mul_by(expr_sub(operands[1], operands[0]), step > 0 ? 1 : -1);
    if (node_is_negative(node, distance))
        distance = expr_index(node->pool, 0);
    *out_range = (Progression){operands[0], expr_index(node->pool, step),
                               expr_ceil_div_by(distance, step > 0 ? step : -step)};
    return OK;
}

static Status read_float_range(Node *node, Progression *out_range)
{
    double start = 0, limit = 0, step = 0;
    TRY(evaluate_real(node, node->inputs[0], &start));
    TRY(evaluate_real(node, node->inputs[1], &limit));
    TRY(evaluate_real(node, node->inputs[2], &step));
    DType type = dtype_widened(node->type);
    double distance = expr_real(node->pool, type, limit - start)->value.real, count = ceil(distance / step);
    if (!isfinite(count))
        return node_invalid("the range from %g to %g by %g has no end", start, limit, step);
    *out_range = (Progression){expr_real(node->pool, type, start), expr_real(node->pool, type, step),
                               expr_real(node->pool, DTYPE_I64, fmax(count, 0))};
    return OK;
}

static Status import_range(Node *node)
{
    Progression range = {0};
    TRY(dtype_is_float(node->type) ? read_float_range(node, &range) : read_integer_range(node, &range));
    TRY(node_check_shape(node, TUPLE(range.count)));
    Stage *result = node_output(node, 0, node->type, TUPLE(range.count));
    node_define(node, result,
                expr_add(range.start, expr_mul(expr_cast(range.step->type, result->axes[0]), range.step)));
    return OK;
}

static Status import_eye(Node *node)
{
    const Stage *input = node->inputs[0];
    DType type = input->type;
    TRY(node_expect_rank(input, 2));
    if (node_attribute(node, "dtype"))
        TRY(onnx_element_type(node_integer(node, "dtype", 0), &type));
    int64_t diagonal = node_integer(node, "k", 0);
    if (diagonal > MAX_ELEMENTS || diagonal < -MAX_ELEMENTS)
        diagonal = MAX_ELEMENTS;
    Stage *result = node_output(node, 0, type, shape_of(input));
    node_define(node, result, expr_equal(expr_add_by(result->axes[0], diagonal), result->axes[1]));
    return OK;
}

/* From opset 11 on, a negative index counts from the end. */
static Status import_one_hot(Node *node)
{
    Stage *indices = node->inputs[0], *values = node->inputs[2];
    const Expr *depth = NULL;
    int axis = 0;
    TRY(check_rank(indices->rank + 1));
    TRY(resolve_axis(node_integer(node, "axis", -1), indices->rank + 1, &axis));
    TRY(evaluate_index(node, node->inputs[1], &depth));
    TRY(node_expect_shape(node, values, TUPLE(expr_index(node->pool, 2))));
    Tuple shape = tuple_inserting(shape_of(indices), axis, depth);
    TRY(node_check_shape(node, shape));
    Stage *result = node_output(node, 0, node->type, shape);
    const Expr *index = expr_cast(DTYPE_I64, read_at(indices, tuple_without(axes_of(result), axis)));
    const Expr *is_hot = expr_equal(index, result->axes[axis]);
    if (node->opset >= 11)
        is_hot = expr_or(is_hot, expr_equal(index, expr_sub(result->axes[axis], depth)));
    node_define(node, result,
                expr_select(is_hot, read_at(values, TUPLE(expr_index(node->pool, 1))),
                            read_at(values, TUPLE(expr_index(node->pool, 0)))));
    return OK;
}

const Operator generator_operators[] = {
    {"Constant", "", import_constant,
     .attributes = "value:tensor value_float:float value_floats:floats value_int:int value_ints:ints"},
    {"ConstantOfShape", "i", import_constant_of_shape, .attributes = "value:tensor"},
    {"Shape", "A", import_shape, .attributes = "start:int end:int"},
    {"Size", "A", .import = import_size},
    {"Range", "NNN", import_range, .attributes = "stash_type:1"},
    {"EyeLike", "A", import_eye, .attributes = "dtype:type k:int"},
    {"OneHot", "nnA", import_one_hot, .attributes = "axis:int"},
    {0},
};
