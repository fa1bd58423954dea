#include "compiler/plan/work.h"

typedef bool NodeTest(const Expr *node, const Stage *source);

static bool is_arithmetic(const Expr *node, const Stage *unused)
{
    (void)unused;
    bool computes = expr_is_operator(node->kind) || node->kind == EXPR_REDUCE;
    return computes && !node->is_index && node->type != DTYPE_BOOL;
}

static bool is_load_of(const Expr *node, const Stage *source)
{
    return node->kind == EXPR_LOAD && node->stage == source;
}

static int count_nodes(const Expr *expr, NodeTest *test, const Stage *source)
{
    Exprs nodes = expr_nodes(expr);
    int count = 0;
    FOR_EACH (node, nodes)
        count += test(*node, source);
    return count;
}

/* How often the nodes that pass the test are evaluated, over the whole stage. */
static const Expr *count_in_stage(const Stage *stage, NodeTest *test, const Stage *source)
{
    const Expr *reduction = stage_reduction(stage);
    int inside = reduction ? count_nodes(reduction, test, source) : 0;
    const Expr *in_terms = expr_index(stage->pool, inside);
    for (int i = 1; inside && i < reduction->count; i++)
        in_terms = size_multiply(in_terms, reduction->args[i]->extent);
    const Expr *outside = expr_index(stage->pool, count_nodes(stage->body, test, source) - inside);
    return size_multiply(stage_count(stage, stage->pool), size_add(in_terms, outside));
}

static const Expr *count_in_kernel(const Kernel *kernel, ExprPool *pool, NodeTest *test, const Stage *source)
{
    const Expr *total = expr_index(pool, 0);
    FOR_EACH (stage, kernel->stages)
        total = size_add(total, count_in_stage(*stage, test, source));
    return total;
}

const Expr *work_operations(const Kernel *kernel, ExprPool *pool)
{
    return count_in_kernel(kernel, pool, is_arithmetic, NULL);
}

/* A lookup in a large table reads little of it. */
const Expr *work_elements(const Kernel *kernel, const Buffer *argument)
{
    const Expr *loads = count_in_kernel(kernel, argument->count->pool, is_load_of, argument->stage);
    return expr_is(loads, 0) ? argument->count : expr_min(argument->count, loads);
}
