/* Operators that move parts of a tensor about: tiles of an image, its centre, the starts of sequences. */
#include <inttypes.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/formula.h"

enum { MAX_BLOCK_SIZE = 1 << 20 };

static Status read_block_size(const Node *node, int64_t *out_size)
{
    TRY(node_expect_rank(node->inputs[0], 4));
    *out_size = node_integer(node, "blocksize", 0);
    if (*out_size < 1 || *out_size > MAX_BLOCK_SIZE)
        return node_invalid("blocksize: expected a number from 1 to %d", MAX_BLOCK_SIZE);
    return OK;
}

static Status divide_axis(const Node *node, int axis, int64_t divisor, const Expr **out_quotient)
{
    const Expr *size = node->inputs[0]->shape[axis];
    *out_quotient = expr_div_by(size, divisor);
    if (node_equal(node, expr_mul_by(*out_quotient, divisor), size))
        return OK;
    return node_invalid("axis %d has size %" PRId64 ", which is not a multiple of %" PRId64, axis,
                        graph_value(size), divisor);
}

static Status import_depth_to_space(Node *node)
{
    Stage *input = node->inputs[0];
    int64_t size = 0;
    const Expr *channels = NULL;
    TRY(read_block_size(node, &size));
    TRY(divide_axis(node, 1, size * size, &channels));
    TRY(node_check_shape(node, TUPLE(input->shape[2], input->shape[3], expr_index(node->pool, size))));
    Stage *result = node_output(node, 0, node->type,
                                TUPLE(input->shape[0], channels, expr_mul_by(input->shape[2], size),
                                      expr_mul_by(input->shape[3], size)));
    const Expr *const *at = result->axes;
    const Expr *in_block = expr_add(expr_mul_by(expr_mod_by(at[2], size), size), expr_mod_by(at[3], size));
    const Expr *channel = node_says(node, "mode", "CRD") ? expr_add(expr_mul_by(at[1], size * size), in_block)
                                                         : expr_add(expr_mul(in_block, channels), at[1]);
    node_define(node, result,
                read_at(input, TUPLE(at[0], channel, expr_div_by(at[2], size), expr_div_by(at[3], size))));
    return OK;
}

static Status import_space_to_depth(Node *node)
{
    Stage *input = node->inputs[0];
    int64_t size = 0;
    const Expr *rows = NULL, *columns = NULL;
    TRY(read_block_size(node, &size));
    TRY(divide_axis(node, 2, size, &rows));
    TRY(divide_axis(node, 3, size, &columns));
    const Expr *channels = input->shape[1];
    TRY(node_check_shape(node, TUPLE(channels, expr_index(node->pool, size * size))));
    Stage *result = node_output(node, 0, node->type,
                                TUPLE(input->shape[0], expr_mul_by(channels, size * size), rows, columns));
    const Expr *const *at = result->axes, *in_block = expr_div(at[1], channels);
    const Expr *row = expr_add(expr_mul_by(at[2], size), expr_div_by(in_block, size));
    const Expr *column = expr_add(expr_mul_by(at[3], size), expr_mod_by(in_block, size));
    node_define(node, result, read_at(input, TUPLE(at[0], expr_mod(at[1], channels), row, column)));
    return OK;
}

/* An odd element is cut from the end, or added there. */
static Status import_center_crop_pad(Node *node)
{
    Stage *input = node->inputs[0];
    Tuple sizes, shape = shape_of(input);
    Axes axes = axes_between(0, input->rank);
    TRY(evaluate_tuple(node, "shape", 1, &sizes));
    TRY(node_attribute_axes(node, input->rank, &axes));
    if (sizes.count != axes.count)
        return node_invalid("shape: expected %d sizes, got %d", axes.count, sizes.count);
    for (int i = 0; i < axes.count; i++)
        shape.at[axes.at[i]] = sizes.at[i];
    TRY(node_check_shape(node, shape));

    Stage *result = node_output(node, 0, node->type, shape);
    Tuple position = axes_of(result);
    const Expr *is_inside = expr_bool(node->pool, true);
    for (int axis = 0; axis < shape.count; axis++) {
        const Expr *old = input->shape[axis], *new = shape.at[axis], **index = &position.at[axis];
        if (node_less(node, old, new)) {
            *index = expr_sub(*index, expr_div_by(expr_sub(new, old), 2));
            is_inside = expr_and(is_inside, expr_in_range(*index, old));
        } else {
            *index = expr_add(*index, expr_div_by(expr_sub(old, new), 2));
        }
    }
    const Expr *element = read_at(input, position);
    node_define(node, result, expr_select(is_inside, element, number_like(element, 0)));
    return OK;
}

static Status import_reverse_sequence(Node *node)
{
    Stage *input = node->inputs[0], *lengths = node->inputs[1];
    int batch_axis = (int)node_integer(node, "batch_axis", 1),
        time_axis = (int)node_integer(node, "time_axis", 0);
    TRY(node_expect_least_rank(input, 2));
    if (batch_axis == time_axis)
        return node_invalid("batch_axis and time_axis must differ");
    TRY(node_expect_shape(node, lengths, TUPLE(input->shape[batch_axis])));
    Stage *result = node_output(node, 0, node->type, shape_of(input));
    const Expr *given = expr_cast(DTYPE_I64, read_at(lengths, TUPLE(result->axes[batch_axis])));
    const Expr *length = expr_checked(given, expr_add_by(input->shape[time_axis], 1), false);
    const Expr *time = result->axes[time_axis], *mirrored = expr_sub(expr_add_by(length, -1), time);
    node_define(node, result,
                expr_select(expr_less(time, length),
                            read_at(input, tuple_with(axes_of(result), time_axis, mirrored)),
                            read_at(input, axes_of(result))));
    return OK;
}

const Operator blocks_operators[] = {
    {"DepthToSpace", "A", import_depth_to_space, .attributes = "blocksize:int mode:DCR|CRD"},
    {"SpaceToDepth", "A", import_space_to_depth, .attributes = "blocksize:int"},
    {"CenterCropPad", "Ai", import_center_crop_pad, .attributes = "axes:ints"},
    {"ReverseSequence", "Ai", import_reverse_sequence, .attributes = "batch_axis:0|1 time_axis:0|1"},
    {0},
};
