/* `rewrite plain_operands`: in a sum of products, an operand that is padded or converted as it is read
 * becomes a stage of its own. The tests and conversions are then made once for each element, and not once for
 * each use. */
#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/walk.h"
#include "compiler/schedule/rewrites/rewrites.h"

/* The stage covers a box around the places that were read, so its corners need their own proof. */
static bool reads_in_range(const Graph *graph, const Expr *body)
{
    Exprs facts = {0};
    for (; body->kind != EXPR_LOAD; body = body->args[body->kind == EXPR_CAST ? 0 : 1]) {
        if (body->kind != EXPR_CAST && body->kind != EXPR_SELECT && body->kind != EXPR_BLEND)
            return false;
        if (body->kind == EXPR_SELECT)
            LIST_PUSH(graph->arena, facts, body->args[0]);
    }
    for (int axis = 0; axis < body->count; axis++)
        if (!graph_prove(graph, expr_in_range(body->args[axis], body->stage->shape[axis]), facts.items,
                         facts.count))
            return false;
    return true;
}

static bool uses_only(const Expr *expr, const Expr *const *vars, int count)
{
    Exprs used = expr_find(expr, EXPR_VAR);
    FOR_EACH (var, used)
        if (expr_position(vars, count, *var) < 0)
            return false;
    return true;
}

const Expr *separate_operand(Graph *graph, const Stage *reader, const Expr *operand, Stages *added)
{
    Exprs loads = expr_find(operand, EXPR_LOAD);
    if (loads.count != 1 || operand->kind == EXPR_LOAD)
        return operand;
    const Expr *load = loads.items[0], *shape[MAX_RANK], *vars[MAX_RANK], *indices[MAX_RANK];

    Exprs from = {0}, to = {0};
    for (int axis = 0; axis < load->count; axis++) {
        const Expr *index = load->args[axis], *least = bounds_least(index),
                   *greatest = bounds_greatest(index);
        if (!least || !greatest)
            return operand;
        shape[axis] = expr_max(expr_add_by(expr_sub(greatest, least), 1), expr_index(graph->pool, 0));

        vars[axis] = expr_var("", shape[axis]);
        indices[axis] = expr_sub(index, least);
        if (index->has_vars) {
            LIST_PUSH(graph->arena, from, index);
            LIST_PUSH(graph->arena, to, expr_add(vars[axis], least));
        }
    }
    const Expr *body = expr_substitute(operand, from.items, to.items, from.count);
    if (!uses_only(body, vars, load->count) || !reads_in_range(graph, body))
        return operand;
    Stage *plain = graph_declare(graph, arena_format(graph->arena, "%s.plain", load->stage->name),
                                 operand->type, load->count, shape, NULL);
    plain->node = reader->node;
    plain->body = expr_substitute(body, vars, plain->axes, load->count);
    LIST_PUSH(graph->arena, *added, plain);
    return expr_load(plain, indices);
}

void rewrite_plain_operands(Graph *graph, Stage *stage, Stages *added)
{
    const Expr *reduction = stage_reduction(stage), *product = reduction ? reduction->args[0] : NULL;
    if (!product || product->kind != EXPR_MUL)
        return;
    const Expr *first = separate_operand(graph, stage, product->args[0], added);
    const Expr *plain = expr_mul(first, separate_operand(graph, stage, product->args[1], added));
    stage->body =
        expr_replace(stage->body, reduction,
                     expr_reduce(reduction->combiner, plain, reduction->args + 1, reduction->count - 1));
}
