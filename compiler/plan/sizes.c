#include "compiler/plan/sizes.h"

SizeId size_table_apply(SizeTable *table, SizeOp op, int64_t a, int64_t b)
{
    LIST_PUSH(table->graph->arena, table->plan->sizes, (PlanSize){op, a, b});
    return table->plan->sizes.count - 1;
}

static SizeId remember(SizeTable *table, const Expr *size, SizeId id)
{
    expr_map_put(&table->ids, size, arena_copy(table->graph->arena, &id, sizeof id));
    return id;
}

SizeTable size_table_start(Graph *graph, Plan *plan)
{
    SizeTable table = {graph, plan, {.arena = graph->arena}};
    for (int input = 0; input < graph->inputs.count; input++) {
        Exprs shape = stage_outer_shape(graph->inputs.items[input]);
        for (int axis = 0; axis < shape.count; axis++) {
            const Expr *dim = shape.items[axis];
            if (dim->kind != EXPR_DIM || expr_map_get(&table.ids, dim))
                continue;
            SizeId id = remember(&table, dim, size_table_apply(&table, SIZE_INPUT_AXIS, input, axis));
            SizeId too_small = size_table_add(&table, expr_index(graph->pool, dim->range.low - 1));
            LIST_PUSH(graph->arena, plan->guards, size_table_apply(&table, SIZE_LESS, too_small, id));
        }
    }
    return table;
}

static SizeId add_pair(SizeTable *table, SizeOp op, const Expr *a, const Expr *b)
{
    SizeId first = size_table_add(table, a);
    return size_table_apply(table, op, first, size_table_add(table, b));
}

static SizeId negate(SizeTable *table, SizeId truth)
{
    return size_table_apply(table, SIZE_EQUAL, truth,
                            size_table_add(table, expr_index(table->graph->pool, 0)));
}

static SizeId add_fixed(SizeTable *table, const Expr *size)
{
    Exprs dims = expr_find(size, EXPR_DIM);
    FOR_EACH (dim, dims)
        graph_fix(table->graph, *dim);
    return size_table_apply(table, SIZE_CONSTANT, graph_value(size), 0);
}

static SizeId translate(SizeTable *table, const Expr *size)
{
    if (!size->count || (size->args[0]->type != DTYPE_I64 && size->args[0]->type != DTYPE_BOOL))
        return add_fixed(table, size);
    const Expr *a = size->args[0], *b = size->args[size->count - 1];
    switch (size->kind) {
    case EXPR_ADD: return add_pair(table, SIZE_ADD, a, b);
    case EXPR_MUL: return add_pair(table, SIZE_MUL, a, b);
    case EXPR_DIV: return add_pair(table, SIZE_DIV, a, b);
    case EXPR_MOD: return add_pair(table, SIZE_MOD, a, b);
    case EXPR_AND:
    case EXPR_MIN: return add_pair(table, SIZE_MINIMUM, a, b);
    case EXPR_OR:
    case EXPR_MAX: return add_pair(table, SIZE_MAXIMUM, a, b);
    case EXPR_LESS: return add_pair(table, SIZE_LESS, a, b);
    case EXPR_EQUAL: return add_pair(table, SIZE_EQUAL, a, b);
    case EXPR_LESS_EQUAL: return negate(table, add_pair(table, SIZE_LESS, b, a));
    case EXPR_NOT: return negate(table, size_table_add(table, a));
    default: return add_fixed(table, size);
    }
}

SizeId size_table_add(SizeTable *table, const Expr *size)
{
    const SizeId *known = expr_map_get(&table->ids, size);
    return known ? *known : remember(table, size, translate(table, size));
}

void size_table_finish(SizeTable *table)
{
    for (int i = 0; i < table->graph->guards.count; i++)
        LIST_PUSH(table->graph->arena, table->plan->guards,
                  size_table_add(table, table->graph->guards.items[i]));
}
