/* Operators whose indices are data. Each index is checked as the function runs. */
#include <inttypes.h>
#include <string.h>

#include "compiler/graph/routines/routines.h"
#include "compiler/onnx/operator.h"

#define SCATTER_REDUCTION "reduction:none|add|mul|min|max"

/* The index that the node's second operand holds at `position`, for that axis of its first. */
static Status read_index(const Node *node, Tuple position, int axis, const Expr **out_index)
{
    const Expr *size = node->inputs[0]->shape[axis];
    Stage *indices = node->inputs[1];
    if (node_is(node, size, 0) && !node_is(node, stage_count(indices, node->pool), 0))
        return node_invalid("axis %d is empty, so every index is out of range", axis);
    *out_index = expr_checked(expr_cast(DTYPE_I64, read_at(indices, position)), size, true);
    return OK;
}

/* `tuple` with `items` in place of its `count` items from `axis` on. */
static Tuple splice(Tuple tuple, int axis, int count, Tuple items)
{
    return tuple_join(tuple_join(tuple_part(tuple, 0, axis), items), tuple_from(tuple, axis + count));
}

static Status import_gather(Node *node)
{
    Stage *table = node->inputs[0], *indices = node->inputs[1];
    int axis = 0;
    TRY(resolve_axis(node_integer(node, "axis", 0), table->rank, &axis));
    TRY(check_rank(table->rank - 1 + indices->rank));
    Stage *result = node_output(node, 0, node->type, splice(shape_of(table), axis, 1, shape_of(indices)));
    const Expr *index = NULL;
    TRY(read_index(node, tuple_part(axes_of(result), axis, axis + indices->rank), axis, &index));
    node_define(node, result, read_at(table, splice(axes_of(result), axis, indices->rank, TUPLE(index))));
    return OK;
}

static Status indices_do_not_fit(const Node *node)
{
    return node_invalid("indices of shape %s do not fit data of shape %s",
                        tuple_text(node->arena, shape_of(node->inputs[1])),
                        tuple_text(node->arena, shape_of(node->inputs[0])));
}

/* Each element of the indices names a place along one axis, and shares the rest of its position. */
static Status check_element_indices(const Node *node, int *out_axis)
{
    const Stage *table = node->inputs[0], *indices = node->inputs[1];
    TRY(resolve_axis(node_integer(node, "axis", 0), table->rank, out_axis));
    if (indices->rank != table->rank)
        return indices_do_not_fit(node);
    for (int other = 0; other < table->rank; other++)
        if (other != *out_axis && node_less(node, table->shape[other], indices->shape[other]))
            return indices_do_not_fit(node);
    return OK;
}

static Status import_gather_elements(Node *node)
{
    int axis = 0;
    TRY(check_element_indices(node, &axis));
    Stage *result = node_output(node, 0, node->type, shape_of(node->inputs[1]));
    const Expr *index = NULL;
    TRY(read_index(node, axes_of(result), axis, &index));
    node_define(node, result, read_at(node->inputs[0], tuple_with(axes_of(result), axis, index)));
    return OK;
}

/* The last axis of the indices holds a position in the table's axes that follow the shared ones. */
typedef struct {
    int shared, depth;
    Tuple shape; /* of all that they name */
} Positions;

static Status check_positions(const Node *node, Positions *out_positions)
{
    const Stage *table = node->inputs[0], *indices = node->inputs[1];
    int64_t given = node_integer(node, "batch_dims", 0);
    if (given < 0 || given >= indices->rank)
        return node_invalid("batch_dims is %" PRId64 ", but the indices have %d axes", given, indices->rank);
    int shared = (int)given, outer = indices->rank - 1;
    int64_t depth = graph_fix(node->graph, indices->shape[outer]);
    bool fits = shared + depth <= table->rank;
    for (int axis = 0; fits && axis < shared; axis++)
        fits = node_equal(node, table->shape[axis], indices->shape[axis]);
    if (!fits)
        return indices_do_not_fit(node);
    Tuple inner = tuple_from(shape_of(table), shared + (int)depth);
    TRY(check_rank(outer + inner.count));
    *out_positions =
        (Positions){shared, (int)depth, tuple_join(tuple_part(shape_of(indices), 0, outer), inner)};
    return OK;
}

/* Where the table holds the element at `axes` of all that the positions name. */
static Status read_position(const Node *node, const Positions *positions, Tuple axes, Tuple *out_position)
{
    int outer = node->inputs[1]->rank - 1;
    Tuple position = tuple_part(axes, 0, positions->shared);
    for (int i = 0; i < positions->depth; i++) {
        const Expr *item = expr_index(node->pool, i), *index = NULL;
        TRY(read_index(node, tuple_join(tuple_part(axes, 0, outer), TUPLE(item)), positions->shared + i,
                       &index));
        tuple_push(&position, index);
    }
    *out_position = tuple_join(position, tuple_from(axes, outer));
    return OK;
}

static Status import_gather_positions(Node *node)
{
    Positions positions = {0};
    Tuple position = {0};
    TRY(check_positions(node, &positions));
    Stage *result = node_output(node, 0, node->type, positions.shape);
    TRY(read_position(node, &positions, axes_of(result), &position));
    node_define(node, result, read_at(node->inputs[0], position));
    return OK;
}

/* ---- Scatters: each is a gather's inverse ---- */

static void scatter_updates(Node *node, Tuple vars, Tuple position)
{
    static const struct {
        const char *name;
        ExprKind kind;
    } combiners[] = {{"add", EXPR_ADD}, {"mul", EXPR_MUL}, {"min", EXPR_MIN}, {"max", EXPR_MAX}};
    Scatter scatter = {
        .base = node->inputs[0], .var_count = vars.count, .value = read_at(node->inputs[2], vars)};
    memcpy(scatter.vars, vars.at, sizeof scatter.vars);
    memcpy(scatter.position, position.at, sizeof scatter.position);
    for (int i = 0; i < COUNT_OF(combiners); i++) {
        if (node_says(node, "reduction", combiners[i].name)) {
            scatter.combines = true;
            scatter.combiner = combiners[i].kind;
        }
    }
    graph_scatter(node->graph, node_output(node, 0, node->type, shape_of(scatter.base)), &scatter);
}

static Status import_scatter_elements(Node *node)
{
    int axis = 0;
    TRY(check_element_indices(node, &axis));
    TRY(node_expect_shape(node, node->inputs[2], shape_of(node->inputs[1])));
    Tuple vars = node_reduction_vars(node, shape_of(node->inputs[1]));
    const Expr *index = NULL;
    TRY(read_index(node, vars, axis, &index));
    scatter_updates(node, vars, tuple_with(vars, axis, index));
    return OK;
}

static Status import_scatter_positions(Node *node)
{
    Positions positions = {0};
    TRY(check_positions(node, &positions));
    TRY(node_expect_shape(node, node->inputs[2], positions.shape));
    Tuple vars = node_reduction_vars(node, positions.shape), position = {0};
    TRY(read_position(node, &positions, vars, &position));
    scatter_updates(node, vars, position);
    return OK;
}

const Operator gather_operators[] = {
    {"Gather", "Ai", import_gather, .attributes = "axis:int"},
    {"GatherElements", "Ai", import_gather_elements, .attributes = "axis:int"},
    {"GatherND", "Ai", import_gather_positions, .attributes = "batch_dims:int"},
    {"Scatter", "AiA", import_scatter_elements, .attributes = "axis:int"},
    {"ScatterElements", "AiA", import_scatter_elements, .attributes = "axis:int " SCATTER_REDUCTION},
    {"ScatterND", "AiA", import_scatter_positions, .attributes = SCATTER_REDUCTION},
    {0},
};
