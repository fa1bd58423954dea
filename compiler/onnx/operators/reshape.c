/* Operators that keep every element, and its place in row-major order. */
#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/learning.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/sequence.h"

/* Neighbouring axes [begin, end) of a shape, and the product of their sizes. */
typedef struct {
    Tuple shape;
    int begin, end;
    const Expr *product;
} Run;

static bool run_can_grow(const Run *run)
{
    return run->end < run->shape.count;
}

static void run_grow(Run *run)
{
    run->product = expr_mul(run->product, run->shape.at[run->end++]);
}

/* Moves on to the next axis that is not of size 1, if there is one. */
static bool run_restart(Run *run)
{
    while (run_can_grow(run) && expr_is(run->shape.at[run->end], 1))
        run->end++;
    if (!run_can_grow(run))
        return false;
    run->begin = run->end;
    run->product = run->shape.at[run->end++];
    return true;
}

/* Grows the runs until they hold equally many elements. That ends, since the whole shapes do. */
static void match_runs(const Node *node, Run *a, Run *b)
{
    while (graph_value(a->product) != graph_value(b->product))
        run_grow(graph_value(a->product) < graph_value(b->product) ? a : b);
    graph_decide(node->graph, expr_equal(a->product, b->product));
}

/* Where `input` holds the element of `result`. The shapes are cut into matching runs of axes, so that
 * division appears only where axes really merge. */
static Tuple reshaped_position(const Node *node, const Stage *input, const Stage *result)
{
    const Expr *zero = expr_index(node->pool, 0);
    Tuple position = {0};
    while (position.count < input->rank)
        tuple_push(&position, zero);
    Run from = {.shape = shape_of(input)}, to = {.shape = shape_of(result)};
    while (run_restart(&from) && run_restart(&to)) {
        match_runs(node, &from, &to);
        const Expr *offset = zero;
        for (int axis = to.begin; axis < to.end; axis++)
            offset = expr_add(expr_mul(offset, result->shape[axis]), result->axes[axis]);
        for (int axis = from.begin; axis < from.end; axis++) {
            const Expr *stride = tuple_product(node->pool, tuple_part(from.shape, axis + 1, from.end));
            const Expr *index = expr_div(offset, stride);
            position.at[axis] = axis == from.begin ? index : expr_mod(index, input->shape[axis]);
        }
    }
    return position;
}

static Status cannot_reshape(const Node *node, Tuple shape)
{
    return node_invalid("cannot reshape %s to %s", tuple_text(node->arena, shape_of(node->inputs[0])),
                        tuple_text(node->arena, shape));
}

static Status reshape_to(Node *node, Tuple shape)
{
    Stage *input = node->inputs[0];
    const Expr *count = stage_count(input, node->pool);
    TRY(node_check_shape(node, shape));
    if (!node_equal(node, count, tuple_product(node->pool, shape)))
        return cannot_reshape(node, shape);
    Stage *result = node_output(node, 0, node->type, shape);
    node_define(node, result,
                node_is(node, count, 0) ? expr_integer(node->pool, dtype_widened(node->type), 0)
                                        : read_at(input, reshaped_position(node, input, result)));
    return OK;
}

/* A size of 0 copies the input's, and one of -1 takes what is left. */
static Status import_reshape(Node *node)
{
    const Stage *input = node->inputs[0];
    Tuple given;
    TRY(evaluate_tuple(node, "shape", 1, &given));
    Tuple shape = given;
    int inferred = -1;
    for (int axis = 0; axis < shape.count; axis++) {
        if (!node_integer(node, "allowzero", 0) && node_is(node, shape.at[axis], 0)) {
            if (axis >= input->rank)
                return cannot_reshape(node, given);
            shape.at[axis] = input->shape[axis];
        } else if (node_is(node, shape.at[axis], -1)) {
            if (inferred >= 0)
                return cannot_reshape(node, given);
            inferred = axis;
            shape.at[axis] = expr_index(node->pool, 1);
        }
    }
    if (node_fixed_batch(node)) {
        TRY(node_check_shape(node, shape));
        fixed_batch_resize(node, node_fixed_batch(node), inferred, &shape);
    }
    if (inferred >= 0) {
        TRY(node_check_shape(node, shape));
        const Expr *count = stage_count(input, node->pool), *known = tuple_product(node->pool, shape);
        shape.at[inferred] = expr_div(count, known);
        if (node_is(node, known, 0) || !node_equal(node, count, expr_mul(shape.at[inferred], known)))
            return cannot_reshape(node, given);
    }
    return reshape_to(node, shape);
}

static Status import_flatten(Node *node)
{
    Tuple shape = shape_of(node->inputs[0]);
    int64_t given = node_integer(node, "axis", 1);
    int axis = shape.count;
    if (given != shape.count)
        TRY(resolve_axis(given, shape.count, &axis));
    const Expr *rows = tuple_product(node->pool, tuple_part(shape, 0, axis));
    const Expr *columns = tuple_product(node->pool, tuple_from(shape, axis));
    return reshape_to(node, TUPLE(rows, columns));
}

static Status import_squeeze(Node *node)
{
    const Stage *input = node->inputs[0];
    Axes axes;
    TRY(evaluate_axes(node, 1, input->rank, &axes));
    Tuple shape = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        bool is_dropped = (axes.has[axis] || !axes.is_given) && node_is(node, input->shape[axis], 1);
        if (axes.has[axis] && !is_dropped)
            return node_invalid("axis %d of the shape %s is not of size 1", axis,
                                tuple_text(node->arena, shape_of(input)));
        if (!is_dropped)
            tuple_push(&shape, input->shape[axis]);
    }
    return reshape_to(node, shape);
}

static Status import_unsqueeze(Node *node)
{
    const Stage *input = node->inputs[0];
    Tuple added;
    TRY(evaluate_tuple(node, "axes", 1, &added));
    int rank = input->rank + added.count;
    TRY(check_rank(rank));
    Axes axes;
    TRY(evaluate_axes(node, 1, rank, &axes));
    Tuple shape = {0};
    for (int axis = 0, kept = 0; axis < rank; axis++)
        tuple_push(&shape, axes.has[axis] ? expr_index(node->pool, 1) : input->shape[kept++]);
    return reshape_to(node, shape);
}

/* Exporters use Identity to share a weight, which should still look like one to the operators that read it.
 */
static Status import_identity(Node *node)
{
    Stage *input = node->inputs[0];
    if (input->kind != STAGE_CONSTANT && !sequence_items(input))
        return reshape_to(node, shape_of(input));
    node->outputs[0] = input;
    return OK;
}

const Operator reshape_operators[] = {
    {"Reshape", "Ai", import_reshape, .attributes = "allowzero:int"},
    {"Flatten", "A", import_flatten, .attributes = "axis:int"},
    {"Squeeze", "A|i", import_squeeze, .attributes = "axes:ints"},
    {"Unsqueeze", "A|i", import_unsqueeze, .attributes = "axes:ints"},
    {"Identity", "V", .import = import_identity},
    {0},
};
