#include "compiler/plan/provenance.h"

/* Operands come first, so in `a[b[i]]` each index goes to the load that it stands in. */
static void list_indices(Arena *arena, const Stage *stage, Provenance *provenance)
{
    ExprMap seen = {.arena = arena};
    Exprs loads = expr_find(stage->body, EXPR_LOAD);
    FOR_EACH (load, loads) {
        if ((*load)->is_total)
            continue;
        Exprs nodes = {0};
        expr_collect(&seen, *load, arena, &nodes);
        FOR_EACH (node, nodes)
            if ((*node)->kind == EXPR_CHECKED && !(*node)->args[1]->has_vars && !(*node)->args[1]->has_loads)
                LIST_PUSH(arena, provenance->indices,
                          (DataIndex){stage->node, (*load)->stage->name, (*node)->args[1]});
    }
}

Provenance provenance_of(const Graph *graph, PlacedNodes nodes)
{
    Provenance provenance = {.nodes = nodes};
    FOR_EACH (stage, graph->stages)
        if ((*stage)->kind == STAGE_COMPUTED && !(*stage)->body->is_total)
            list_indices(graph->arena, *stage, &provenance);
    return provenance;
}

/* Stages count nodes from 1, and 0 is none. */
static const char *name_of(const Provenance *provenance, int node)
{
    return node > 0 && node <= provenance->nodes.count ? provenance->nodes.items[node - 1].name : NULL;
}

static bool computes_node(const Kernel *kernel, int node)
{
    FOR_EACH (other, kernel->nodes)
        if (*other == node)
            return true;
    return false;
}

static bool may_flip_sign(ExprKind kind)
{
    return kind == EXPR_NEG || kind == EXPR_ABS || kind == EXPR_SUB || kind == EXPR_MUL || kind == EXPR_DIV ||
           kind == EXPR_MOD || kind == EXPR_POW || kind == EXPR_BIT_CAST;
}

/* Only what can become the value counts, and so not what it is compared with. */
static void note_arithmetic(ExprMap *seen, const Expr *expr, PlanLaunch *launch)
{
    if (!dtype_is_float(expr->type) || expr_map_get(seen, expr))
        return;
    expr_map_put(seen, expr, expr);
    if (expr->kind == EXPR_CONSTANT)
        launch->spells |= non_finite_kind(expr->value.real);
    launch->flips_signs |= may_flip_sign(expr->kind == EXPR_REDUCE ? expr->combiner : expr->kind);
    for (int i = 0; i < expr->count; i++)
        note_arithmetic(seen, expr->args[i], launch);
}

void provenance_describe(const Provenance *provenance, SizeTable *sizes, const Kernel *kernel,
                         PlanLaunch *launch)
{
    Arena *arena = sizes->graph->arena, scratch = {0};
    if (kernel->stages.count)
        launch->node = kernel->stages.items[0]->node;
    else if (kernel->nodes.count)
        launch->node = kernel->nodes.items[0];
    launch->node_name = name_of(provenance, launch->node);

    launch->flips_signs = kernel->call || kernel->is_procedure;
    ExprMap seen = {.arena = &scratch};
    FOR_EACH (stage, kernel->stages)
        if ((*stage)->body)
            note_arithmetic(&seen, (*stage)->body, launch);
    arena_free(&scratch);

    FOR_EACH (index, provenance->indices)
        if (computes_node(kernel, index->node) && name_of(provenance, index->node))
            LIST_PUSH(arena, launch->indices,
                      (PlanIndex){name_of(provenance, index->node), index->tensor,
                                  size_table_estimate(sizes, index->size)});
}
