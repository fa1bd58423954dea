/* A scatter copies its base, and then applies its updates in order. */
#include "compiler/graph/routines/routines.h"

/* A sum or maximum of bools is their `or`. */
static const Expr *combine(ExprKind combiner, const Expr *a, const Expr *b)
{
    if (a->type == DTYPE_BOOL)
        return combiner == EXPR_ADD || combiner == EXPR_MAX ? expr_or(a, b) : expr_and(a, b);
    return expr_binary(combiner, a, b);
}

static Phase copy_base(Arena *arena, Stage *result, Stage *base)
{
    const Step *copy = step_set(expr_load(result, result->axes), expr_load(base, result->axes));
    return phase_over(arena, result->axes, NULL, result->rank, copy);
}

/* Two points cannot meet if they differ in a variable that is itself part of the position. */
static Phase apply_updates(Arena *arena, Stage *result, const Scatter *scatter)
{
    bool is_ordered[MAX_RANK] = {0};
    for (int i = 0; i < scatter->var_count && scatter->base; i++)
        is_ordered[i] = expr_position(scatter->position, result->rank, scatter->vars[i]) < 0;
    const Expr *value = scatter->value;
    if (scatter->combines)
        value = combine(scatter->combiner, stage_read(result, scatter->position), value);
    const Step *update = step_set(expr_load(result, scatter->position), value);
    return phase_over(arena, scatter->vars, is_ordered, scatter->var_count, update);
}

void graph_scatter(Graph *graph, Stage *result, const Scatter *scatter)
{
    Phase phases[2];
    int count = 0;
    if (scatter->base)
        phases[count++] = copy_base(graph->arena, result, scatter->base);
    phases[count++] = apply_updates(graph->arena, result, scatter);
    graph_run(graph, "scatter", result, phases, count)->scatter =
        arena_copy(graph->arena, scatter, sizeof *scatter);
}
