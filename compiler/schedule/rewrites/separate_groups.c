/* `rewrite separate_groups`: a grouped convolution's filter chooses both its weights and, through a division,
 * its channels. With the quotient as an axis of its own, the sum is a batch of ordinary products. */
#include "compiler/graph/walk.h"
#include "compiler/schedule/rewrites/rewrites.h"

int64_t find_grouped_axis(const Stage *stage, int *out_axis)
{
    const Expr *reduction = stage_reduction(stage);
    Exprs quotients = reduction && stage->rank < MAX_RANK ? expr_find(reduction, EXPR_DIV) : (Exprs){0};
    FOR_EACH (quotient, quotients) {
        const Expr *size = (*quotient)->args[1];
        *out_axis = expr_position(stage->axes, stage->rank, (*quotient)->args[0]);
        if (*out_axis >= 0 && size->kind == EXPR_CONSTANT && size->value.integer > 1 &&
            expr_is(expr_mod(stage->shape[*out_axis], size), 0))
            return size->value.integer;
    }
    return 0;
}

void rewrite_separate_groups(Graph *graph, Stage *stage, Stages *added)
{
    int grouped;
    int64_t size = find_grouped_axis(stage, &grouped);
    if (!size)
        return;
    const Expr *reduction = stage_reduction(stage), *shape[MAX_RANK], *indices[MAX_RANK], *values[MAX_RANK];
    for (int axis = 0; axis < stage->rank; axis++) {
        shape[axis + (axis > grouped)] = stage->shape[axis];
        indices[axis + (axis > grouped)] = stage->axes[axis];
    }
    shape[grouped] = expr_div_by(stage->shape[grouped], size);
    shape[grouped + 1] = expr_index(graph->pool, size);
    indices[grouped] = expr_div_by(stage->axes[grouped], size);
    indices[grouped + 1] = expr_mod_by(stage->axes[grouped], size);

    Stage *sum = graph_declare(graph, arena_format(graph->arena, "%s.groups", stage->name), reduction->type,
                               stage->rank + 1, shape, NULL);
    for (int axis = 0; axis < stage->rank; axis++)
        values[axis] = sum->axes[axis + (axis > grouped)];
    values[grouped] = expr_add(expr_mul_by(sum->axes[grouped], size), sum->axes[grouped + 1]);
    sum->node = stage->node;
    sum->body = expr_substitute(reduction, stage->axes, values, stage->rank);
    LIST_PUSH(graph->arena, *added, sum);
    stage->body = expr_replace(stage->body, reduction, expr_load(sum, indices));
}
