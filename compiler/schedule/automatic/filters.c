/* A convolution's filter has a shape that its author chose, where its input has whatever shape arrives. So
 * the filter's sizes are worth a plan each: they decide the tile, the layouts and the order of the sum. */
#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/automatic/contraction.h"

enum { LONGEST_FILTER = 16 };

static bool slides_over(Graph *graph, const Stage *stage, const Expr *load)
{
    const Expr *reduction = stage_reduction(stage);
    for (int i = 1; i < reduction->count; i++)
        if (is_window(stage, load, reduction->args[i]) &&
            graph_decide(
                graph, expr_less_equal(reduction->args[i]->extent, expr_index(graph->pool, LONGEST_FILTER))))
            return true;
    return false;
}

Exprs choose_fixed_dims(Graph *graph)
{
    Exprs dims = {0};
    FOR_EACH (stage, graph->stages) {
        const Expr *loads[2];
        if (!find_operands(*stage, loads))
            continue;
        for (int side = 0; side < 2; side++) {
            const Stage *filter = loads[side]->stage;
            for (int axis = 0; axis < filter->rank; axis++)
                if (filter->shape[axis]->kind == EXPR_DIM && slides_over(graph, *stage, loads[1 - side]) &&
                    !slides_over(graph, *stage, loads[side]))
                    LIST_PUSH(graph->arena, dims, filter->shape[axis]);
        }
    }
    return dims;
}
