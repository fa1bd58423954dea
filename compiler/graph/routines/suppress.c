/* Greedy suppression, by which a detector drops the boxes that overlap better ones. */
#include <string.h>

#include "compiler/graph/routines/routines.h"

static const Expr *entry(Stage *result, const Expr *place)
{
    const Expr *position[MAX_RANK];
    memcpy(position, result->axes, sizeof position);
    position[result->rank - 1] = place;
    return expr_load(result, position);
}

void graph_suppress(Graph *graph, Stage *result, Suppression suppression)
{
    Arena *arena = graph->arena;
    ExprPool *pool = graph->pool;
    const Expr *zero = expr_index(pool, 0), *candidate = suppression.candidate;
    const Expr *taken = step_counter(pool, "taken"), *passed = step_counter(pool, "passed");
    const Expr *clashes = expr_replace(suppression.clashes, suppression.rival, entry(result, passed));
    const Step *consider =
        STEPS(arena, step_set(passed, zero),
              step_while(expr_and_then(expr_less(passed, taken), expr_not(clashes)), step_advance(passed, 1)),
              step_if(expr_equal(passed, taken),
                      STEPS(arena, step_set(entry(result, taken), candidate), step_advance(taken, 1)), NULL));
    const Expr *is_wanted = expr_and(expr_less(taken, suppression.most), suppression.is_eligible);
    const Step *turn = STEPS(arena, step_set(entry(result, candidate), expr_index(pool, -1)),
                             step_if(is_wanted, consider, NULL));
    Phase phase = {.body = STEPS(arena, step_set(taken, zero),
                                 step_for(candidate, result->shape[result->rank - 1], turn))};
    for (int axis = 0; axis < result->rank - 1; axis++)
        LIST_PUSH(arena, phase.rows, result->axes[axis]);
    graph_run(graph, "suppress", result, &phase, 1);
}
