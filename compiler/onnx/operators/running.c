/* Operators that work along an axis in turn: running totals, the greatest few, and elimination. */
#include <inttypes.h>

#include "compiler/graph/routines/routines.h"
#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/formula.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/partition.h"

#define RUNNING_ATTRIBUTES "exclusive:int reverse:int"

enum { SHORT_AXIS = 8 };

/* Each total as a reduction of its own. That can be fused, and worked out while importing if it is a size. */
static void total_each_alone(Node *node, int axis)
{
    Stage *input = node->inputs[0], *result = node_output(node, 0, node->type, shape_of(input));
    Tuple vars = node_reduction_vars(node, TUPLE(input->shape[axis]));
    const Expr *here = result->axes[axis], *there = vars.at[0];
    ExprKind order = node_integer(node, "exclusive", 0) ? EXPR_LESS : EXPR_LESS_EQUAL;
    const Expr *is_counted =
        node_integer(node, "reverse", 0) ? expr_binary(order, here, there) : expr_binary(order, there, here);
    const Expr *element = read_at(input, tuple_with(axes_of(result), axis, there));
    const Expr *term =
        expr_select(is_counted, element, identity_of(node->pool, node->row->kind, element->type));
    node_define(node, result, reduce_over(node->row->kind, term, vars));
}

/* An exclusive total is an inclusive one of the neighbours. Sixteen-bit floats are totalled in f32. */
static void total_in_turn(Node *node, int axis)
{
    Stage *input = node->inputs[0];
    DType type = dtype_widened(node->type);
    Stage *totals = node_helper(node, type == node->type ? NULL : "wide", type, shape_of(input));
    Scan scan = {read_at(input, axes_of(totals)), node->row->kind, axis, node_integer(node, "reverse", 0)};
    if (node_integer(node, "exclusive", 0)) {
        const Expr *neighbour = expr_add_by(totals->axes[axis], scan.from_end ? 1 : -1);
        scan.term = expr_select(expr_in_range(neighbour, input->shape[axis]),
                                read_at(input, tuple_with(axes_of(totals), axis, neighbour)),
                                identity_of(node->pool, scan.combiner, type));
    }
    graph_scan(node->graph, totals, scan);
    if (type != node->type) {
        Stage *result = node_output(node, 0, node->type, shape_of(input));
        node_define(node, result, read_at(totals, axes_of(result)));
    }
}

static Status import_running_total(Node *node)
{
    Stage *input = node->inputs[0];
    const Expr *given = NULL;
    int axis = 0;
    TRY(evaluate_index(node, node->inputs[1], &given));
    TRY(resolve_axis(graph_fix(node->graph, given), input->rank, &axis));
    (input->shape[axis]->range.high <= SHORT_AXIS ? total_each_alone : total_in_turn)(node, axis);
    return OK;
}

static Tuple with_axis_last(Tuple tuple, int axis)
{
    return tuple_join(tuple_join(tuple_part(tuple, 0, axis), tuple_from(tuple, axis + 1)),
                      TUPLE(tuple.at[axis]));
}

static Stage *move_axis_last(Node *node, Stage *input, int axis)
{
    int last = input->rank - 1;
    if (axis == last)
        return input;
    Stage *moved = node_helper(node, "keys", input->type, with_axis_last(shape_of(input), axis));
    Tuple axes = axes_of(moved), before = tuple_join(tuple_part(axes, 0, axis), TUPLE(axes.at[last]));
    return node_define(node, moved, read_at(input, tuple_join(before, tuple_part(axes, axis, last))));
}

static Status find_top_count(Node *node, const Expr *length, const Expr **out_count)
{
    if (!node->inputs[1] == !node_attribute(node, "k"))
        return node_invalid("give k once: as an attribute before opset 10, and since then as an input");
    *out_count = expr_index(node->pool, node_integer(node, "k", 0));
    if (node->inputs[1])
        TRY(evaluate_index(node, node->inputs[1], out_count));
    if (node_is_negative(node, *out_count) || node_less(node, length, *out_count))
        return node_invalid("k is %" PRId64 ", but the axis has %" PRId64 " elements",
                            graph_value(*out_count), graph_value(length));
    return OK;
}

/* `sorted = 0` allows any order, and so this one too. */
static Status import_top(Node *node)
{
    Stage *input = node->inputs[0];
    int axis = 0;
    Sort sort = {.axis = input->rank - 1, .is_descending = node_integer(node, "largest", 1)};
    TRY(resolve_axis(node_integer(node, "axis", -1), input->rank, &axis));
    TRY(find_top_count(node, input->shape[axis], &sort.wanted));
    sort.keys = move_axis_last(node, input, axis);
    Stage *order = node_helper(node, "order", DTYPE_I64, shape_of(sort.keys));
    graph_sort(node->graph, order, sort);

    Tuple shape = tuple_with(shape_of(input), axis, sort.wanted);
    Stage *values = node_output(node, 0, node->type, shape);
    Tuple place = with_axis_last(axes_of(values), axis);
    const Expr *index = read_index_at(order, place, input->shape[axis]);
    node_define(node, values, read_at(sort.keys, tuple_with(place, sort.axis, index)));
    if (node_wants(node, 1)) {
        Stage *indices = node_output(node, 1, DTYPE_I64, shape);
        node_define(node, indices, read_at(order, with_axis_last(axes_of(indices), axis)));
    }
    return OK;
}

static Status import_determinant(Node *node)
{
    Stage *input = node->inputs[0];
    int rows = input->rank - 2;
    if (rows < 0 || !node_equal(node, input->shape[rows], input->shape[rows + 1]))
        return node_invalid("expected square matrices, got the shape %s",
                            tuple_text(node->arena, shape_of(input)));
    const Expr *side = input->shape[rows + 1];
    Stage *triangles = node_helper(node, "triangles", dtype_widened(node->type),
                                   tuple_with(shape_of(input), rows, expr_add_by(side, 1)));
    graph_eliminate(node->graph, triangles, input);
    Stage *result = node_output(node, 0, node->type, tuple_part(shape_of(input), 0, rows));
    Tuple vars = node_reduction_vars(node, TUPLE(side));
    const Expr *diagonal = read_at(triangles, tuple_join(axes_of(result), TUPLE(vars.at[0], vars.at[0])));
    node_define(node, result, reduce_over(EXPR_MUL, diagonal, vars));
    return OK;
}

const Operator running_operators[] = {
    {"CumSum", "Ni", import_running_total, RUNNING_ATTRIBUTES, .kind = EXPR_ADD},
    {"CumProd", "Ni", import_running_total, RUNNING_ATTRIBUTES, .kind = EXPR_MUL},
    {"TopK", "N|i", import_top, "axis:int k:int largest:int sorted:int", .extra_outputs = 1},
    {"Det", "F", .import = import_determinant},
    {0},
};
