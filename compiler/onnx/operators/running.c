/* Operators that work along an axis in turn: running totals, the greatest few, and elimination. */
#include <inttypes.h>

#include "compiler/graph/routines/routines.h"
#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/partition.h"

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

static Stage *determinants_of(Node *node, const char *role, DType type, Stage *matrices)
{
    int rows = matrices->rank - 2;
    const Expr *side = matrices->shape[rows + 1];
    Stage *triangles = node_helper(node, "triangles", dtype_widened(node->type),
                                   tuple_with(shape_of(matrices), rows, expr_add_by(side, 1)));
    graph_eliminate(node->graph, triangles, matrices);
    Stage *result = node_helper(node, role, type, tuple_part(shape_of(matrices), 0, rows));
    Tuple vars = node_reduction_vars(node, TUPLE(side));
    const Expr *diagonal = read_at(triangles, tuple_join(axes_of(result), TUPLE(vars.at[0], vars.at[0])));
    return node_define(node, result, reduce_over(EXPR_MUL, diagonal, vars));
}

/* For each element, the determinant of the matrix with its row replaced by a 1 in its place. */
static Stage *cofactors_of(Node *node, Stage *matrices)
{
    int rows = matrices->rank - 2;
    Stage *altered = node_helper(node, "altered", matrices->type,
                                 tuple_join(shape_of(matrices), tuple_from(shape_of(matrices), rows)));
    const Expr *const *own = altered->axes + rows, *const *other = own + 2;
    Tuple place = tuple_join(tuple_part(axes_of(altered), 0, rows), TUPLE(other[0], other[1]));
    const Expr *unit = expr_cast(matrices->type, expr_equal(own[1], other[1]));
    node_define(node, altered, expr_select(expr_equal(own[0], other[0]), unit, read_at(matrices, place)));
    return determinants_of(node, "cofactors", matrices->type, altered);
}

/* Elimination has no gradient. So it works on a frozen copy, and the cofactors weigh the input's difference
 * from that copy. This adds nothing to the value, and holds for singular matrices too. */
static void define_with_gradient(Node *node, Stage *input)
{
    Stage *frozen = node_helper(node, "frozen", dtype_widened(node->type), shape_of(input));
    node_define(node, frozen, read_at(input, axes_of(frozen)))->cancels_out = true;
    Stage *values = determinants_of(node, "values", frozen->type, frozen),
          *cofactors = cofactors_of(node, frozen);
    Stage *result = node_output(node, 0, node->type, shape_of(values));
    Tuple vars = node_reduction_vars(node, tuple_from(shape_of(input), values->rank));
    Tuple place = tuple_join(axes_of(result), vars);
    const Expr *change =
        expr_mul(read_at(cofactors, place), expr_sub(read_at(input, place), read_at(frozen, place)));
    node_define(node, result,
                expr_add(read_at(values, axes_of(result)), reduce_over(EXPR_ADD, change, vars)));
}

static Status import_determinant(Node *node)
{
    Stage *input = node->inputs[0];
    int rows = input->rank - 2;
    if (rows < 0 || !node_equal(node, input->shape[rows], input->shape[rows + 1]))
        return node_invalid("expected square matrices, got the shape %s",
                            tuple_text(node->arena, shape_of(input)));
    if (node->graph->is_differentiated && input->rank + 2 <= MAX_RANK)
        define_with_gradient(node, input);
    else
        determinants_of(node, NULL, node->type, input);
    return OK;
}

const Operator running_operators[] = {
    {"CumSum", "Ni", import_running_total, RUNNING_ATTRIBUTES, .kind = EXPR_ADD},
    {"CumProd", "Ni", import_running_total, RUNNING_ATTRIBUTES, .kind = EXPR_MUL},
    {"TopK", "N|i", import_top, "axis:int k:int largest:int sorted:int", .extra_outputs = 1},
    {"Det", "F", .import = import_determinant},
    {0},
};
