#include "compiler/onnx/support/broadcast.h"

/* Each operand makes the formula deeper. */
enum { MAX_OPERANDS = MAX_EXPR_DEPTH / 2 };

/* NULL if they do not broadcast. */
static const Expr *broadcast_sizes(const Node *node, const Expr *a, const Expr *b)
{
    if (expr_is(a, 1) || expr_is(b, 1))
        return expr_is(a, 1) ? b : a;
    if (node_equal(node, a, b))
        return b->kind == EXPR_CONSTANT ? b : a;
    if (node_is(node, a, 1))
        return b;
    return node_is(node, b, 1) ? a : NULL;
}

Status broadcast_shapes(const Node *node, Tuple *shape, Tuple other)
{
    int rank = shape->count > other.count ? shape->count : other.count;
    Tuple result = {.count = rank};
    for (int back = 1; back <= rank; back++) {
        const Expr *one = expr_index(node->pool, 1);
        result.at[rank - back] =
            broadcast_sizes(node, back <= shape->count ? shape->at[shape->count - back] : one,
                            back <= other.count ? other.at[other.count - back] : one);
        if (!result.at[rank - back])
            return node_invalid("the shapes %s and %s do not broadcast", tuple_text(node->arena, *shape),
                                tuple_text(node->arena, other));
    }
    *shape = result;
    return OK;
}

Status broadcast_check(const Node *node, const Stage *operand, Tuple shape)
{
    int skipped = shape.count - operand->rank;
    bool fits = skipped >= 0;
    for (int axis = 0; fits && axis < operand->rank; axis++) {
        const Expr *size = operand->shape[axis];
        fits = expr_is(size, 1) || node_equal(node, size, shape.at[skipped + axis]) || node_is(node, size, 1);
    }
    if (fits)
        return OK;
    return node_invalid("input \"%s\": the shape %s does not broadcast to %s", operand->name,
                        tuple_text(node->arena, shape_of(operand)), tuple_text(node->arena, shape));
}

Tuple broadcast_position(const Node *node, Tuple from, Tuple to, Tuple position)
{
    Tuple source = {0};
    for (int axis = to.count - from.count; axis < to.count; axis++) {
        const Expr *size = from.at[source.count];
        bool is_stretched = expr_is(size, 1) || !node_equal(node, size, to.at[axis]);
        tuple_push(&source, is_stretched ? expr_index(node->pool, 0) : position.at[axis]);
    }
    return source;
}

const Expr *broadcast_read(const Node *node, Stage *operand, const Stage *result)
{
    return read_at(operand, broadcast_position(node, shape_of(operand), shape_of(result), axes_of(result)));
}

Status broadcast_align(Node *node, int position, int64_t axis)
{
    Stage *operand = node->inputs[position];
    int rank = node->inputs[0]->rank, first = 0;
    TRY(resolve_axis(axis, rank, &first));
    if (first + operand->rank > rank)
        return node_invalid("input \"%s\" has too many axes to start at axis %d", operand->name, first);
    Tuple shape = shape_of(operand);
    while (first + shape.count < rank)
        tuple_push(&shape, expr_index(node->pool, 1));
    Stage *aligned = node_helper(node, "aligned", operand->type, shape);
    node->inputs[position] =
        node_define(node, aligned, read_at(operand, tuple_part(axes_of(aligned), 0, operand->rank)));
    return OK;
}

static Status import_elementwise(Node *node, DType type)
{
    if (node->input_count > MAX_OPERANDS)
        return node_lacks("more than %d inputs", MAX_OPERANDS);
    if (node_integer(node, "broadcast", 0) && node_attribute(node, "axis"))
        TRY(broadcast_align(node, 1, node_integer(node, "axis", 0)));
    Tuple shape = {0};
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            TRY(broadcast_shapes(node, &shape, shape_of(node->inputs[i])));
    Stage *result = node_output(node, 0, type, shape);
    const Expr *elements[MAX_OPERANDS] = {0};
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            elements[i] = broadcast_read(node, node->inputs[i], result);
    const Operator *row = node->row;
    node_define(node, result, row->formula ? row->formula(node, elements) : row->function(elements[0]));
    return OK;
}

Status import_map(Node *node)
{
    return import_elementwise(node, node->type);
}

Status import_test(Node *node)
{
    return import_elementwise(node, DTYPE_BOOL);
}
