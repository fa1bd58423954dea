/* Integers that stand for reals: real = (integer - zero point) * scale. Products of them are summed exactly,
 * in i32. */
#include <inttypes.h>

#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/convolve.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/reduction.h"

/* How the elements of a tensor share scales and zero points, unless all have the same. */
typedef struct {
    int64_t axis;
    int64_t block_size; /* 0 if each index along the axis has one for the whole of its slice */
} Sharing;

static const Sharing BY_ROW = {-2, 0}, BY_COLUMN = {-1, 0}, BY_FILTER = {0, 0}, BY_CHANNEL = {1, 0};

static Sharing read_sharing(const Node *node)
{
    return (Sharing){node_integer(node, "axis", 1), node_integer(node, "block_size", 0)};
}

/* The scale or zero point for the element that `result` is computing. One that is left out is 0. */
static Status read_shared(const Node *node, Stage *parameter, Sharing sharing, const Stage *result,
                          const Expr **out_value)
{
    *out_value = expr_index(node->pool, 0);
    if (!parameter)
        return OK;
    if (node_is(node, stage_count(parameter, node->pool), 1))
        return read_scalar(node, parameter, out_value);
    int axis = 0;
    TRY(resolve_axis(sharing.axis, result->rank, &axis));
    Tuple shape = TUPLE(result->shape[axis]), position = TUPLE(result->axes[axis]);
    if (sharing.block_size < 0 || sharing.block_size > MAX_ELEMENTS)
        return node_invalid("block_size: expected a size, got %" PRId64, sharing.block_size);
    if (sharing.block_size) {
        shape = tuple_with(shape_of(result), axis, expr_ceil_div_by(shape.at[0], sharing.block_size));
        position = tuple_with(axes_of(result), axis, expr_div_by(position.at[0], sharing.block_size));
    }
    TRY(node_expect_shape(node, parameter, shape));
    *out_value = read_at(parameter, position);
    return OK;
}

/* A stack of matrices may also have a parameter for each row or column of each matrix. */
static Status read_parameter(const Node *node, Stage *parameter, Sharing sharing, const Stage *result,
                             const Expr **out_value)
{
    if (!parameter || parameter->rank < 2)
        return read_shared(node, parameter, sharing, result, out_value);
    TRY(broadcast_check(node, parameter, shape_of(result)));
    *out_value = broadcast_read(node, parameter, result);
    return OK;
}

static Status read_type(const Node *node, const char *attribute, DType fallback, DType *out_type)
{
    int64_t code = node_integer(node, attribute, 0);
    *out_type = fallback;
    return code ? onnx_element_type(code, out_type) : OK;
}

/* The cast to the stage's type saturates. */
static void define_quantized(Node *node, Stage *result, const Expr *steps, const Expr *zero_point)
{
    node_define(node, result, expr_add(expr_unary(EXPR_ROUND, steps), expr_cast(steps->type, zero_point)));
}

/* Since opset 23 the division has the precision that the node asks for, or else the scale's. */
static const Expr *divide_in(DType precision, const Expr *a, const Expr *b)
{
    DType wide = dtype_widened(precision);
    const Expr *quotient =
        expr_div(expr_cast(wide, expr_cast(precision, a)), expr_cast(wide, expr_cast(precision, b)));
    return expr_cast(wide, expr_cast(precision, quotient));
}

static Status import_quantize(Node *node)
{
    Stage *input = node->inputs[0], *scales = node->inputs[1], *zero_points = node->inputs[2];
    DType type = DTYPE_U8, precision = DTYPE_F32;
    TRY(read_type(node, "output_dtype", zero_points ? zero_points->type : DTYPE_U8, &type));
    TRY(read_type(node, "precision",
                  node->opset >= 23 && dtype_is_float(scales->type) ? scales->type : DTYPE_F32, &precision));
    if (zero_points && zero_points->type != type)
        return node_invalid("output_dtype is %s, but the zero point is %s", dtype_name(type),
                            dtype_name(zero_points->type));
    Stage *result = node_output(node, 0, type, shape_of(input));
    const Expr *scale = NULL, *zero_point = NULL;
    TRY(read_shared(node, scales, read_sharing(node), result, &scale));
    TRY(read_shared(node, zero_points, read_sharing(node), result, &zero_point));
    define_quantized(node, result, divide_in(precision, read_at(input, axes_of(result)), scale), zero_point);
    return OK;
}

static const Expr *centred(const Expr *element, const Expr *zero_point)
{
    return expr_sub(expr_cast(DTYPE_I32, element), expr_cast(DTYPE_I32, zero_point));
}

static Status import_dequantize(Node *node)
{
    Stage *input = node->inputs[0], *scales = node->inputs[1];
    DType type = DTYPE_F32;
    TRY(read_type(node, "output_dtype", scales->type, &type));
    Stage *result = node_output(node, 0, type, shape_of(input));
    const Expr *scale = NULL, *zero_point = NULL;
    TRY(read_shared(node, scales, read_sharing(node), result, &scale));
    TRY(read_shared(node, node->inputs[2], read_sharing(node), result, &zero_point));
    const Expr *steps = centred(read_at(input, axes_of(result)), zero_point);
    node_define(node, result, expr_mul(expr_cast(scale->type, steps), scale));
    return OK;
}

static Stage *extra_scalar(Node *node, int position, const char *role, DType type, const Expr *value)
{
    if (!node_wants(node, position))
        return compose_scalar(node, role, type, value);
    return node_define(node, node_output(node, position, type, (Tuple){0}), value);
}

/* The greatest element, and the greatest negated one. Rows are searched apart, so that threads can share
 * them, and for both ends while they are at hand. */
static Stage *find_reach(Node *node, Stage *input)
{
    int outer = input->rank > 0 ? input->rank - 1 : 0;
    Tuple rows = tuple_part(shape_of(input), 0, outer), ends = TUPLE(expr_index(node->pool, 2));
    Stage *by_row = node_helper(node, "row_reach", dtype_widened(input->type), tuple_join(rows, ends));
    Tuple vars = node_reduction_vars(node, tuple_from(shape_of(input), outer));
    const Expr *element = read_at(input, tuple_join(tuple_part(axes_of(by_row), 0, outer), vars));
    const Expr *sign = expr_cast(by_row->type, expr_add_by(expr_mul_by(by_row->axes[outer], -2), 1));
    node_define(node, by_row, reduce_over(EXPR_MAX, expr_mul(element, sign), vars));

    Reduction all = {shape_of(by_row), axes_between(0, outer), .keeps_axes = false};
    return reduction_stage(node, &all, "reach", EXPR_MAX, by_row);
}

/* Spreads the u8 values over a range that holds all the elements, and zero. */
static Status import_dynamic_quantize(Node *node)
{
    Stage *input = node->inputs[0];
    Tuple scalar = {0};
    Stage *reach = find_reach(node, input);
    const Expr *zero = expr_real(node->pool, reach->type, 0);
    const Expr *most = expr_max(read_at(reach, TUPLE(expr_index(node->pool, 0))), zero);
    const Expr *least = expr_sub(zero, expr_max(read_at(reach, TUPLE(expr_index(node->pool, 1))), zero));
    const Expr *step = expr_select(expr_equal(least, most), number_like(zero, 1),
                                   expr_div(expr_sub(most, least), number_like(zero, UINT8_MAX)));
    const Expr *scale = read_at(extra_scalar(node, 1, "scale", node->type, step), scalar);
    const Expr *below_zero = expr_unary(EXPR_ROUND, expr_div(expr_sub(zero, least), scale));
    const Expr *zero_point = read_at(extra_scalar(node, 2, "zero_point", DTYPE_U8, below_zero), scalar);
    Stage *result = node_output(node, 0, DTYPE_U8, shape_of(input));
    define_quantized(node, result, expr_div(read_at(input, axes_of(result)), scale), zero_point);
    return OK;
}

/* An operand less its zero points, which are the operand at `zero_position`. */
static Status centre(Node *node, int position, int zero_position, Sharing sharing, Stage **out_centred)
{
    Stage *operand = node->inputs[position], *zero_points = node->inputs[zero_position];
    if (dtype_size(operand->type) != 1 || (zero_points && zero_points->type != operand->type))
        return node_invalid("input \"%s\": expected i8 or u8, and a zero point of that type", operand->name);
    Stage *result = node_helper(node, position == 0 ? "left" : "right", DTYPE_I32, shape_of(operand));
    const Expr *zero_point = NULL;
    TRY(read_parameter(node, zero_points, sharing, result, &zero_point));
    *out_centred = node_define(node, result, centred(read_at(operand, axes_of(result)), zero_point));
    return OK;
}

static Status import_integer_product(Node *node)
{
    Stage *left = NULL, *right = NULL;
    TRY(centre(node, 0, 2, BY_ROW, &left));
    TRY(centre(node, 1, 3, BY_COLUMN, &right));
    return compose(node, &node->outputs[0], OPERANDS(left, right), "0 = MatMul");
}

static Status import_integer_convolution(Node *node)
{
    Stage *input = NULL, *weights = NULL;
    TRY(centre(node, 0, 2, BY_CHANNEL, &input));
    TRY(centre(node, 1, 3, BY_FILTER, &weights));
    return convolve(node, input, weights, NULL, NULL, &node->outputs[0]);
}

/* The operands of the QLinear operators. */
enum { LEFT, LEFT_SCALE, LEFT_ZERO, RIGHT, RIGHT_SCALE, RIGHT_ZERO, RESULT_SCALE, RESULT_ZERO, BIAS };

/* Gives sums of products the result's scale. The operands' scales lie along those axes of the sums. */
static Status requantize(Node *node, Stage *sums, Sharing left_sharing, Sharing right_sharing)
{
    Stage *result = node_output(node, 0, node->inputs[RESULT_ZERO]->type, shape_of(sums));
    const Expr *left = NULL, *right = NULL, *scale = NULL, *zero_point = NULL;
    TRY(read_parameter(node, node->inputs[LEFT_SCALE], left_sharing, result, &left));
    TRY(read_parameter(node, node->inputs[RIGHT_SCALE], right_sharing, result, &right));
    TRY(read_parameter(node, node->inputs[RESULT_SCALE], left_sharing, result, &scale));
    TRY(read_parameter(node, node->inputs[RESULT_ZERO], left_sharing, result, &zero_point));
    const Expr *factor = expr_div(expr_mul(left, right), scale);
    define_quantized(node, result, expr_mul(expr_cast(factor->type, read_at(sums, axes_of(result))), factor),
                     zero_point);
    return OK;
}

static Status import_quantized_product(Node *node)
{
    Stage *left = NULL, *right = NULL, *sums = NULL;
    TRY(centre(node, LEFT, LEFT_ZERO, BY_ROW, &left));
    TRY(centre(node, RIGHT, RIGHT_ZERO, BY_COLUMN, &right));
    TRY(compose(node, &sums, OPERANDS(left, right), "sums = MatMul"));
    return requantize(node, sums, right->rank > 1 ? BY_ROW : BY_COLUMN, BY_COLUMN);
}

static Status import_quantized_convolution(Node *node)
{
    Stage *input = NULL, *weights = NULL, *sums = NULL, *bias = node->inputs[BIAS];
    if (bias && bias->type != DTYPE_I32)
        return node_invalid("input \"%s\": expected i32, got %s", bias->name, dtype_name(bias->type));
    if (!node_is(node, stage_count(node->inputs[LEFT_SCALE], node->pool), 1))
        return node_invalid("x_scale: expected one scale for the whole input");
    TRY(centre(node, LEFT, LEFT_ZERO, BY_CHANNEL, &input));
    TRY(centre(node, RIGHT, RIGHT_ZERO, BY_FILTER, &weights));
    TRY(convolve(node, input, weights, bias, "sums", &sums));
    return requantize(node, sums, BY_CHANNEL, BY_CHANNEL);
}

/* The numbers are the codes of element types, and 0 leaves the type to the operands. */
const Operator quantization_operators[] = {
    {"QuantizeLinear", "nn|i", import_quantize,
     .attributes = "axis:int block_size:int saturate:int output_dtype:0|2|3|4|5 precision:0|1|10|11|16"},
    {"DequantizeLinear", "If|I", import_dequantize,
     .attributes = "axis:int block_size:int output_dtype:0|1|10|16"},
    {"DynamicQuantizeLinear", "F", import_dynamic_quantize, .extra_outputs = 2},
    {"MatMulInteger", "ii|ii", .import = import_integer_product},
    {"ConvInteger", "ii|ii", import_integer_convolution, .attributes = CONVOLUTION_ATTRIBUTES},
    {"QLinearMatMul", "iFiiFiFi", .import = import_quantized_product},
    {"QLinearConv", "iFiiFiFi|i", import_quantized_convolution, .attributes = CONVOLUTION_ATTRIBUTES},
    {0},
};
