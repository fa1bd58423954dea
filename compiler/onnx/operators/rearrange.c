/* Operators that reorder, repeat, join or mask elements. */
#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/formula.h"

static Status import_transpose(Node *node)
{
    Stage *input = node->inputs[0];
    const Onnx__Attribute *given = node_attribute(node, "perm");
    if (given && given->n_integers != (size_t)input->rank)
        return node_invalid("perm: expected %d axes, got %zu", input->rank, given->n_integers);
    Axes order = {0};
    Tuple shape = {0}, position = {.count = input->rank};
    for (int i = 0; i < input->rank; i++) {
        TRY(axes_add(&order, given ? given->integers[i] : input->rank - 1 - i, input->rank));
        tuple_push(&shape, input->shape[order.at[i]]);
    }
    Stage *result = node_output(node, 0, node->type, shape);
    for (int i = 0; i < input->rank; i++)
        position.at[order.at[i]] = result->axes[i];
    node_define(node, result, read_at(input, position));
    return OK;
}

static Status import_expand(Node *node)
{
    Tuple shape;
    TRY(evaluate_tuple(node, "shape", 1, &shape));
    TRY(node_check_shape(node, shape));
    TRY(broadcast_shapes(node, &shape, shape_of(node->inputs[0])));
    Stage *result = node_output(node, 0, node->type, shape);
    node_define(node, result, broadcast_read(node, node->inputs[0], result));
    return OK;
}

static Status import_tile(Node *node)
{
    Stage *input = node->inputs[0];
    Tuple repeats, shape = {0}, position = {0};
    TRY(evaluate_tuple(node, "repeats", 1, &repeats));
    if (repeats.count != input->rank)
        return node_invalid("repeats: expected %d numbers, got %d", input->rank, repeats.count);
    for (int axis = 0; axis < input->rank; axis++) {
        TRY(node_check_shape(node, TUPLE(repeats.at[axis], input->shape[axis])));
        tuple_push(&shape, expr_mul(repeats.at[axis], input->shape[axis]));
    }
    Stage *result = node_output(node, 0, node->type, shape);
    for (int axis = 0; axis < input->rank; axis++)
        tuple_push(&position, expr_mod(result->axes[axis], input->shape[axis]));
    node_define(node, result, read_at(input, position));
    return OK;
}

typedef struct {
    Stage *stage;
    const Expr *start; /* along the joined axis */
} Piece;

/* Chooses by halves, so that many pieces do not make a deep expression. */
static const Expr *read_pieces(const Piece *pieces, int count, Tuple position, int axis)
{
    if (count == 1)
        return read_at(pieces->stage, tuple_with(position, axis, expr_sub(position.at[axis], pieces->start)));
    int half = count / 2;
    const Expr *earlier = read_pieces(pieces, half, position, axis);
    const Expr *later = read_pieces(pieces + half, count - half, position, axis);
    return expr_select(expr_less(position.at[axis], pieces[half].start), earlier, later);
}

static Status import_concat(Node *node)
{
    Tuple shape = shape_of(node->inputs[0]);
    int axis = 0;
    TRY(node_require(node, "axis"));
    TRY(resolve_axis(node_integer(node, "axis", 0), shape.count, &axis));
    LIST(Piece) pieces = {0};
    shape.at[axis] = expr_index(node->pool, 0);
    for (int i = 0; i < node->input_count; i++) {
        Stage *input = node->inputs[i];
        const Expr *length = axis < input->rank ? input->shape[axis] : node->inputs[0]->shape[axis];
        TRY(node_expect_shape(node, input, tuple_with(shape, axis, length)));
        if (!expr_is(length, 0))
            LIST_PUSH(node->arena, pieces, (Piece){input, shape.at[axis]});
        shape.at[axis] = expr_add(shape.at[axis], length);
        TRY(node_check_shape(node, shape));
    }
    Stage *result = node_output(node, 0, node->type, shape);
    node_define(node, result,
                pieces.count ? read_pieces(pieces.items, pieces.count, axes_of(result), axis)
                             : read_at(node->inputs[0], axes_of(result)));
    return OK;
}

static Status import_triangle(Node *node)
{
    Stage *input = node->inputs[0];
    TRY(node_expect_least_rank(input, 2));
    const Expr *limit = expr_index(node->pool, 0), *far = expr_index(node->pool, MAX_ELEMENTS);
    if (node->inputs[1])
        TRY(read_scalar(node, node->inputs[1], &limit));
    limit = expr_min(expr_max(expr_cast(DTYPE_I64, limit), expr_unary(EXPR_NEG, far)), far);
    Stage *result = node_output(node, 0, node->type, shape_of(input));
    const Expr *diagonal = expr_sub(result->axes[input->rank - 1], result->axes[input->rank - 2]);
    const Expr *is_kept =
        node_integer(node, "upper", 1) ? expr_less_equal(limit, diagonal) : expr_less_equal(diagonal, limit);
    const Expr *element = read_at(input, axes_of(result));
    node_define(node, result, expr_select(is_kept, element, number_like(element, 0)));
    return OK;
}

const Operator rearrange_operators[] = {
    {"Transpose", "A", import_transpose, .attributes = "perm:ints"},
    {"Expand", "Ai", .import = import_expand},
    {"Tile", "Ai", .import = import_tile},
    {"Concat", "A*", import_concat, .attributes = "axis:int"},
    {"Trilu", "A|i", import_triangle, .attributes = "upper:int"},
    {0},
};
