/* A GPU takes several instructions over each step of 64-bit arithmetic, and dozens over a division. This
 * finds the kernels in which 32 bits hold every index, and guards the sizes that keep it so. */
#include "compiler/lower/lower.h"

/* Half the range is left for the later passes, which rearrange sums. */
enum { LIMIT = 1 << 30 };

/* A size that is at least 1, and at least the magnitude of the index and of each sum and product in it. */
static const Expr *magnitude(ExprMap *known, const Expr *index)
{
    const Expr *result = expr_map_get(known, index);
    if (result)
        return result;
    const Expr *a = index->count ? index->args[0] : index, *b = index->count ? index->args[1] : index;
    int64_t value = index->value.integer;
    switch (index->kind) {
    case EXPR_CONSTANT:
        result = expr_index(index->pool, value <= -LIMIT || value >= LIMIT ? LIMIT
                                         : value < 0                       ? -value
                                                                           : value + !value);
        break;
    case EXPR_DIM: result = index; break;
    case EXPR_VAR:
        result = index->extent->is_index ? magnitude(known, index->extent) : expr_index(index->pool, LIMIT);
        break;
    case EXPR_MUL: result = size_multiply(magnitude(known, a), magnitude(known, b)); break;
    case EXPR_DIV:
        result = magnitude(known, a);
        result = b->range.low > 1 ? expr_add_by(expr_div_by(result, b->range.low), 1) : result;
        break;
    case EXPR_MOD:
    case EXPR_CHECKED: result = b->is_index ? magnitude(known, b) : expr_index(index->pool, LIMIT); break;
    default: result = size_add(magnitude(known, a), magnitude(known, b)); break;
    }
    expr_map_put(known, index, result);
    return result;
}

bool indices_fit_32_bits(Graph *graph, const Stmt *body)
{
    ExprMap known = {.arena = graph->arena}, covered = {.arena = graph->arena};
    Exprs nodes = stmt_exprs(graph->arena, body);
    for (int i = nodes.count - 1; i >= 0; i--) {
        const Expr *node = nodes.items[i];
        if (!node->is_index || node->kind == EXPR_CONSTANT ||
            (node->range.low > -LIMIT && node->range.high < LIMIT))
            continue;
        if (!expr_map_get(&covered, node) &&
            !graph_decide(graph, expr_less(magnitude(&known, node), expr_index(graph->pool, LIMIT))))
            return false;
        for (int operand = 0; operand < node->count && (node->kind == EXPR_ADD || node->kind == EXPR_MUL);
             operand++)
            expr_map_put(&covered, node->args[operand], node);
    }
    return true;
}
