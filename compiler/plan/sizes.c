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

static bool is_new_dim(const SizeTable *table, const Expr *size)
{
    return size->kind == EXPR_DIM && !expr_map_get(&table->ids, size);
}

static void require(SizeTable *table, SizeOp comparison, SizeId a, SizeId b)
{
    LIST_PUSH(table->graph->arena, table->plan->guards, size_table_apply(table, comparison, a, b));
}

static void enter_dim(SizeTable *table, const Expr *dim, SizeId id)
{
    remember(table, dim, id);
    require(table, SIZE_LESS, size_table_add(table, expr_index(dim->pool, dim->range.low - 1)), id);
}

static void enter_elements(SizeTable *table, int place, const Stage *input)
{
    int64_t count = input->element_sizes ? graph_value(stage_count(input, input->pool)) : 0;
    for (int64_t i = 0; i < count; i++) {
        const Expr *size = input->element_sizes[i];
        if (!size)
            continue;
        SizeId element = size_table_apply(table, SIZE_INPUT_ELEMENT, place, i);
        if (is_new_dim(table, size))
            enter_dim(table, size, element);
        else
            require(table, SIZE_EQUAL, size_table_add(table, size), element);
    }
}

SizeTable size_table_start(Graph *graph, Plan *plan)
{
    SizeTable table = {graph, plan, {.arena = graph->arena}};
    for (int input = 0; input < graph->inputs.count; input++) {
        Exprs shape = stage_outer_shape(graph->inputs.items[input]);
        for (int axis = 0; axis < shape.count; axis++)
            if (is_new_dim(&table, shape.items[axis]))
                enter_dim(&table, shape.items[axis], size_table_apply(&table, SIZE_INPUT_AXIS, input, axis));
        enter_elements(&table, input, graph->inputs.items[input]);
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

static bool is_translated(const Expr *node)
{
    switch (node->kind) {
    case EXPR_CONSTANT:
    case EXPR_DIM:
    case EXPR_ADD:
    case EXPR_MUL:
    case EXPR_DIV:
    case EXPR_MOD:
    case EXPR_MIN:
    case EXPR_MAX: return node->type == DTYPE_I64;
    default: return false;
    }
}

SizeId size_table_estimate(SizeTable *table, const Expr *size)
{
    Exprs nodes = expr_nodes(size);
    FOR_EACH (node, nodes)
        if (!is_translated(*node))
            return size_table_add(table, expr_index(size->pool, graph_value(size)));
    return size_table_add(table, size);
}

void size_table_finish(SizeTable *table)
{
    for (int i = 0; i < table->graph->guards.count; i++)
        LIST_PUSH(table->graph->arena, table->plan->guards,
                  size_table_add(table, table->graph->guards.items[i]));
}
