/* `rewrite separate_sum`: a reduction becomes a stage of its own, apart from what is done to its result. A
 * vendor's routine can then compute it. */
#include "compiler/graph/walk.h"
#include "compiler/schedule/rewrites/rewrites.h"

void rewrite_separate_sum(Graph *graph, Stage *stage, Stages *added)
{
    const Expr *reduction = stage_reduction(stage);
    if (!reduction || reduction == stage->body)
        return;
    const char *axis_names[MAX_RANK];
    for (int axis = 0; axis < stage->rank; axis++)
        axis_names[axis] = stage->axes[axis]->name;
    Stage *sum = graph_declare(graph, arena_format(graph->arena, "%s.sum", stage->name), reduction->type,
                               stage->rank, stage->shape, axis_names);
    sum->node = stage->node;
    sum->body = expr_substitute(reduction, stage->axes, sum->axes, stage->rank);
    LIST_PUSH(graph->arena, *added, sum);
    stage->body = expr_replace(stage->body, reduction, expr_load(sum, stage->axes));
}
