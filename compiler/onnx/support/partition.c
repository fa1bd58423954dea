#include "compiler/onnx/support/partition.h"

#include "compiler/graph/routines/routines.h"

static Stage *declare_beside(Node *node, const Stage *marks, const char *role, Tuple shape)
{
    const char *name = arena_format(node->arena, "%s.%s", marks->name, role);
    return graph_declare(node->graph, name, DTYPE_I64, shape.count, shape.at, NULL);
}

static const Expr *mark_as_number(Stage *marks, Tuple position)
{
    return expr_cast(DTYPE_I64, read_at(marks, position));
}

static void move_items(Node *node, const Partition *partition)
{
    const Expr *item = expr_var("item", partition->marks->shape[0]),
               *total = read_at(partition->totals, TUPLE(item));
    const Expr *place = expr_select(read_at(partition->marks, TUPLE(item)), expr_add_by(total, -1),
                                    expr_add(read_at(partition->count, (Tuple){0}), expr_sub(item, total)));
    graph_scatter(node->graph, partition->items,
                  &(Scatter){.var_count = 1, .vars = {item}, .position = {place}, .value = item});
}

Partition partition_by(Node *node, Stage *marks)
{
    Tuple shape = shape_of(marks), vars = node_reduction_vars(node, shape);
    Partition partition = {marks, declare_beside(node, marks, "totals", shape),
                           declare_beside(node, marks, "count", (Tuple){0}),
                           declare_beside(node, marks, "items", shape)};
    node_define(node, partition.count, reduce_over(EXPR_ADD, mark_as_number(marks, vars), vars));
    graph_scan(node->graph, partition.totals,
               (Scan){.term = mark_as_number(marks, axes_of(partition.totals)), .combiner = EXPR_ADD});
    move_items(node, &partition);
    return partition;
}

const Expr *partition_item(const Partition *partition, const Expr *place)
{
    return read_index_at(partition->items, TUPLE(place), partition->items->shape[0]);
}

const Expr *read_index_at(Stage *stage, Tuple position, const Expr *size)
{
    return expr_checked(expr_cast(DTYPE_I64, read_at(stage, position)), size, false);
}

Tuple position_of_element(Tuple shape, const Expr *number)
{
    Tuple position = shape;
    for (int axis = 0; axis < shape.count; axis++) {
        const Expr *index = expr_div(number, tuple_product(number->pool, tuple_from(shape, axis + 1)));
        position.at[axis] = axis ? expr_mod(index, shape.at[axis]) : index;
    }
    return position;
}
