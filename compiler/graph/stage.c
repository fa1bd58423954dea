#include "compiler/graph/stage.h"

#include "compiler/graph/walk.h"

const Expr *stage_count(const Stage *stage, ExprPool *pool)
{
    const Expr *count = expr_index(pool, 1);
    for (int axis = 0; axis < stage->rank; axis++)
        count = expr_mul(count, stage->shape[axis]);
    return count;
}

const Expr *stage_reduction(const Stage *stage)
{
    const Expr *node = stage->body;
    if (!node || !node->has_reduce)
        return NULL;
    while (node->kind != EXPR_REDUCE) {
        const Expr *const *arg = node->args;
        while (!(*arg)->has_reduce)
            arg++;
        node = *arg;
    }
    return node;
}

const Expr *stage_body_at(const Stage *stage, const Expr *const *indices)
{
    return expr_substitute(stage->body, stage->axes, indices, stage->rank);
}

const Expr *stage_read(Stage *stage, const Expr *const *indices)
{
    return expr_cast(dtype_widened(stage->type), expr_load(stage, indices));
}
