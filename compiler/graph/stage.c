#include "compiler/graph/stage.h"

#include "compiler/graph/walk.h"

const Expr *stage_count(const Stage *stage, ExprPool *pool)
{
    const Expr *count = expr_index(pool, 1);
    for (int axis = 0; axis < stage->rank; axis++)
        count = size_multiply(count, stage->shape[axis]);
    return count;
}

Exprs stage_outer_shape(const Stage *stage)
{
    return stage->outer_shape ? *stage->outer_shape
                              : (Exprs){.items = (const Expr **)stage->shape, .count = stage->rank};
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

bool stage_nests_too_deep(const Stage *stage, const Stage *reader)
{
    int inner = stage->body->divisions;
    Exprs loads = inner ? expr_loads_of(reader->body, stage) : (Exprs){0};
    FOR_EACH (load, loads)
        if ((*load)->divisions && (*load)->divisions + inner > MAX_DIVISIONS)
            return true;
    return false;
}

const Expr *stage_read(Stage *stage, const Expr *const *indices)
{
    return expr_cast(dtype_widened(stage->type), expr_load(stage, indices));
}

bool stage_mark_searched(const Expr *value)
{
    if (value->kind == EXPR_CAST && value->type == dtype_widened(value->args[0]->type))
        value = value->args[0];
    if (value->kind != EXPR_LOAD || expr_find(value, EXPR_CHECKED).count)
        return false;
    Stage *stage = value->stage;
    if (stage->body && !stage_mark_searched(stage->body))
        stage->is_searched = true;
    return true;
}

#define ABSURD_SIZE (INT64_C(1) << 61)

const Expr *size_add(const Expr *a, const Expr *b)
{
    bool is_absurd = a->range.low >= ABSURD_SIZE || b->range.low >= ABSURD_SIZE;
    return is_absurd ? expr_index(a->pool, ABSURD_SIZE) : expr_add(a, b);
}

const Expr *size_multiply(const Expr *a, const Expr *b)
{
    bool is_absurd = a->range.low > 0 && b->range.low > ABSURD_SIZE / a->range.low;
    return is_absurd ? expr_index(a->pool, ABSURD_SIZE) : expr_mul(a, b);
}

Exprs expr_loads_of(const Expr *expr, const Stage *source)
{
    Exprs loads = expr_find(expr, EXPR_LOAD), found = {0};
    FOR_EACH (load, loads)
        if ((*load)->stage == source)
            LIST_PUSH(expr_arena(*load), found, *load);
    return found;
}
