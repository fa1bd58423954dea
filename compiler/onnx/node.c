#include "compiler/onnx/node.h"

#include <inttypes.h>
#include <string.h>

const Onnx__Attribute *node_attribute(const Node *node, const char *name)
{
    for (size_t i = 0; i < node->proto->n_attributes; i++)
        if (strcmp(node->proto->attributes[i]->name, name) == 0)
            return node->proto->attributes[i];
    return NULL;
}

int64_t node_integer(const Node *node, const char *name, int64_t fallback)
{
    const Onnx__Attribute *attribute = node_attribute(node, name);
    return attribute ? attribute->integer : fallback;
}

double node_real(const Node *node, const char *name, double fallback)
{
    const Onnx__Attribute *attribute = node_attribute(node, name);
    return attribute ? attribute->real : fallback;
}

bool node_says(const Node *node, const char *name, const char *text)
{
    const Onnx__Attribute *attribute = node_attribute(node, name);
    return attribute && strcmp(attribute_text(node->arena, attribute), text) == 0;
}

const char *attribute_text(Arena *arena, const Onnx__Attribute *attribute)
{
    return arena_string(arena, (const char *)attribute->text.data, attribute->text.len);
}

Status node_require(const Node *node, const char *attribute)
{
    return node_attribute(node, attribute) ? OK : node_invalid("the attribute %s is required", attribute);
}

Status resolve_axis(int64_t given, int rank, int *out_axis)
{
    if (given < -rank || given >= rank)
        return node_invalid("axis %" PRId64 " is out of range for a tensor of rank %d", given, rank);
    *out_axis = (int)(given < 0 ? given + rank : given);
    return OK;
}

static void axes_push(Axes *axes, int axis)
{
    axes->has[axis] = true;
    axes->at[axes->count++] = axis;
}

Status axes_add(Axes *axes, int64_t given, int rank)
{
    int axis = 0;
    TRY(resolve_axis(given, rank, &axis));
    if (axes->has[axis])
        return node_invalid("axis %d is listed twice", axis);
    axes_push(axes, axis);
    return OK;
}

Status node_attribute_axes(const Node *node, int rank, Axes *axes)
{
    const Onnx__Attribute *given = node_attribute(node, "axes");
    if (given)
        *axes = (Axes){.is_given = true};
    for (size_t i = 0; given && i < given->n_integers; i++)
        TRY(axes_add(axes, given->integers[i], rank));
    return OK;
}

Axes axes_between(int begin, int end)
{
    Axes axes = {0};
    for (int axis = begin; axis < end; axis++)
        axes_push(&axes, axis);
    return axes;
}

Status check_rank(int64_t rank)
{
    return rank <= MAX_RANK ? OK : node_lacks("tensors of more than %d axes", MAX_RANK);
}

Status node_expect_rank(const Stage *operand, int rank)
{
    if (operand->rank == rank)
        return OK;
    return node_invalid("input \"%s\": expected %d axes, got %d", operand->name, rank, operand->rank);
}

Status node_expect_least_rank(const Stage *operand, int rank)
{
    if (operand->rank >= rank)
        return OK;
    return node_invalid("input \"%s\": expected at least %d axes, got %d", operand->name, rank,
                        operand->rank);
}

Status node_check_shape(const Node *node, Tuple shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape.count; axis++) {
        if (!shape.at[axis]->is_index)
            return node_lacks("a size that is so large a polynomial of the inputs' sizes");
        if (node_is_negative(node, shape.at[axis]))
            return node_invalid("the shape %s has a negative size", tuple_text(node->arena, shape));
        int64_t size = graph_value(shape.at[axis]);
        if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > MAX_ELEMENTS))
            return status_error(STATUS_RESOURCE_EXHAUSTED, "a tensor of shape %s is too large",
                                tuple_text(node->arena, shape));
    }
    return OK;
}

Status node_expect_shape(const Node *node, const Stage *operand, Tuple shape)
{
    bool matches = operand->rank == shape.count;
    for (int axis = 0; matches && axis < shape.count; axis++)
        matches = node_equal(node, operand->shape[axis], shape.at[axis]);
    if (matches)
        return OK;
    return node_invalid("input \"%s\": expected the shape %s, got %s", operand->name,
                        tuple_text(node->arena, shape), tuple_text(node->arena, shape_of(operand)));
}

bool node_equal(const Node *node, const Expr *a, const Expr *b)
{
    return a == b || graph_decide(node->graph, expr_equal(a, b));
}

bool node_less(const Node *node, const Expr *a, const Expr *b)
{
    return graph_decide(node->graph, expr_less(a, b));
}

bool node_is(const Node *node, const Expr *size, int64_t value)
{
    return node_equal(node, size, expr_index(node->pool, value));
}

bool node_is_negative(const Node *node, const Expr *size)
{
    return node_less(node, size, expr_index(node->pool, 0));
}

const char *node_name(const Node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node_wants(node, i))
            return node->proto->outputs[i];
    return node->proto->op_type;
}

Stage *node_output(Node *node, int position, DType type, Tuple shape)
{
    const char *name = node->proto->outputs[position];
    node->outputs[position] = graph_declare(node->graph, name, type, shape.count, shape.at, NULL);
    return node->outputs[position];
}

Stage *node_helper(Node *node, const char *role, DType type, Tuple shape)
{
    if (!role)
        return node_output(node, 0, type, shape);
    const char *name = arena_format(node->arena, "%s.%s", node_name(node), role);
    return graph_declare(node->graph, name, type, shape.count, shape.at, NULL);
}

Stage *node_define(Node *node, Stage *stage, const Expr *body)
{
    graph_define(node->graph, stage, body);
    return stage;
}

bool node_wants(const Node *node, int position)
{
    return position < node->output_count && *node->proto->outputs[position];
}

Tuple node_reduction_vars(const Node *node, Tuple extents)
{
    Tuple vars = {0};
    for (int i = 0; i < extents.count; i++)
        tuple_push(&vars, expr_var(arena_format(node->arena, "k%d", i), extents.at[i]));
    return vars;
}

const Expr *reduce_over(ExprKind combiner, const Expr *term, Tuple vars)
{
    return expr_reduce(combiner, term, vars.at, vars.count);
}
