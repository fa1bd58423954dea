#include "compiler/gradient/differentiate.h"

#include "compiler/gradient/backward.h"
#include "compiler/gradient/invert.h"
#include "compiler/graph/routine.h"
#include "compiler/graph/routines/routines.h"
#include "compiler/schedule/rewrites/rewrites.h"

static bool varies(const Stage *stage, const void *context)
{
    const Backward *backward = context;
    return stage->id < backward->stage_ids && backward->varies[stage->id];
}

static Stage *declare_over(Backward *backward, const Stage *named_for, const char *role, DType type,
                           Exprs vars)
{
    Graph *graph = backward->graph;
    const Expr *shape[MAX_RANK] = {0};
    for (int axis = 0; axis < vars.count; axis++)
        shape[axis] = vars.items[axis]->extent;
    return graph_declare(graph, arena_format(graph->arena, "%s.%s", named_for->name, role), type, vars.count,
                         shape, NULL);
}

static Stage *define_over(Backward *backward, const Stage *named_for, const char *role, Exprs vars,
                          const Expr *value)
{
    Stage *stage = declare_over(backward, named_for, role, value->type, vars);
    graph_define(backward->graph, stage, expr_substitute(value, vars.items, stage->axes, vars.count));
    return stage;
}

const Expr *backward_store(Backward *backward, const char *role, Exprs vars, const Expr *value)
{
    return expr_load(define_over(backward, backward->at, role, vars, value), vars.items);
}

static Stage *filled(Backward *backward, const Stage *like, const char *role, double value)
{
    return define_over(backward, like, role, axes_as_list(like),
                       expr_real(like->pool, dtype_widened(like->type), value));
}

static Stage *gather_share(Backward *backward, const Stage *read, Inversion inversion)
{
    const Expr **summed = NEW_ARRAY(backward->graph->arena, const Expr *, inversion.summed.count + 1);
    for (int i = 0; i < inversion.summed.count; i++)
        summed[i] =
            expr_var(arena_format(backward->graph->arena, "k%d", i), inversion.summed.items[i]->extent);
    const Expr *term =
        expr_substitute(inversion.term, inversion.summed.items, summed, inversion.summed.count);
    const Expr *sum = expr_reduce(EXPR_ADD, term, summed, inversion.summed.count);
    if (inversion.axes.count > read->rank)
        sum = expr_load(define_over(backward, read, "phases", inversion.axes, sum), inversion.place.items);
    return define_over(backward, read, "share", axes_as_list(read), sum);
}

/* For indices that come from data, or that are clamped. The additions are made in order, so the answer is the
 * same on every device. */
static Status scatter_share(Backward *backward, Adjoint read, Exprs points, Stage **out_share)
{
    const Stage *stage = read.node->stage;
    Scatter scatter = {.base = filled(backward, stage, "zeros", 0),
                       .value = adjoint_or_zero(read),
                       .combines = true,
                       .combiner = EXPR_ADD};
    FOR_EACH (point, points) {
        if (expr_is((*point)->extent, 1))
            continue;
        if (scatter.var_count == MAX_RANK)
            return status_error(STATUS_UNIMPLEMENTED, "the gradient of \"%s\" would have over %d loops",
                                backward->at->name, MAX_RANK);
        scatter.vars[scatter.var_count++] = *point;
    }
    for (int axis = 0; axis < stage->rank; axis++) {
        const Expr *index = read.node->args[axis];
        scatter.position[axis] = index->kind == EXPR_VAR && index->extent == stage->shape[axis]
                                     ? index
                                     : expr_select(read.guard, index, expr_index(stage->pool, 0));
    }
    *out_share = declare_over(backward, stage, "share", scatter.base->type, axes_as_list(stage));
    graph_scatter(backward->graph, *out_share, &scatter);
    return OK;
}

/* Where the stage's own value is needed, it is read and not worked out again. */
static const Expr *with_result(const Stage *stage, const Expr *value)
{
    const Expr *body = stage->body;
    bool is_worth_reading = body && expr_is_operator(body->kind) && body->type == stage->type;
    return is_worth_reading ? expr_replace(value, body, expr_load((Stage *)stage, stage->axes)) : value;
}

/* The read that lies behind one of a padded copy, or NULL. Inverting it finds only the points that are in
 * range, so no gradient is worked out for the padding. */
static const Expr *behind_padding(const Graph *graph, const Expr *load)
{
    const Expr *body = load->stage->body;
    if (!body || body->kind != EXPR_SELECT || body->args[1]->kind != EXPR_LOAD ||
        body->args[2]->kind != EXPR_CONSTANT)
        return NULL;
    const Expr *inner = body->args[1], *in_range[MAX_RANK] = {0};
    for (int axis = 0; axis < inner->count; axis++)
        in_range[axis] = expr_in_range(inner->args[axis], inner->stage->shape[axis]);
    if (inner->divisions || load->divisions || !load->is_total ||
        !graph_prove(graph, body->args[0], in_range, inner->count))
        return NULL;
    return expr_substitute(inner, load->stage->axes, load->args, load->count);
}

Status backward_send(Backward *backward, Adjoint adjoint, Exprs points)
{
    Adjoints reads = derive_loads(adjoint, varies, backward);
    FOR_EACH (read, reads) {
        read->value = with_result(backward->at, read->value);
        if (read->value->depth > 2 * MAX_EXPR_DEPTH)
            return status_error(STATUS_UNIMPLEMENTED,
                                "the gradient of \"%s\" nests too deeply; split it into several statements",
                                backward->at->name);
        Stage *stage = read->node->stage, *share = NULL;
        Inversion inversion;
        Adjoint unpadded = {behind_padding(backward->graph, read->node), read->guard, read->value};
        if (unpadded.node && invert_read(unpadded, points, &inversion)) {
            stage = unpadded.node->stage;
            share = gather_share(backward, stage, inversion);
        } else if (invert_read(*read, points, &inversion)) {
            share = gather_share(backward, stage, inversion);
        } else {
            TRY(scatter_share(backward, *read, points, &share));
        }
        LIST_PUSH(backward->graph->arena, backward->shares[stage->id], share);
    }
    return OK;
}

static const Expr *add_up(Stage *const *shares, int count, const Expr *const *axes)
{
    return count == 1 ? expr_load(shares[0], axes)
                      : expr_add(add_up(shares, count / 2, axes),
                                 add_up(shares + count / 2, count - count / 2, axes));
}

static Stage *total_gradient(Backward *backward, const Stage *stage)
{
    Stages shares = backward->shares[stage->id];
    Stage *total = shares.count ? define_over(backward, stage, "grad", axes_as_list(stage),
                                              add_up(shares.items, shares.count, stage->axes))
                                : filled(backward, stage, "grad", 0);
    total->outer_shape = stage->outer_shape;
    return total;
}

static Status step_back(Backward *backward, Stage *stage, Stage *gradient)
{
    if (stage->kind == STAGE_RESULT)
        return backward_through_routine(backward, stage, gradient);
    if (stage->kind != STAGE_COMPUTED)
        return OK;
    if (stage->body->has_reduce)
        return backward_through_reduction(backward, stage, gradient);
    Adjoint adjoint = {stage->body, expr_bool(stage->pool, true), expr_load(gradient, stage->axes)};
    return backward_send(backward, adjoint, axes_as_list(stage));
}

/* Leaves each stage that varies with a bare reduction or none. Scheduling puts them together again. */
static void find_varying(Backward *backward, Stages wanted)
{
    Graph *graph = backward->graph;
    backward->stage_ids = 2 * graph->stage_ids;
    backward->varies = NEW_ARRAY(graph->arena, bool, backward->stage_ids);
    FOR_EACH (stage, wanted)
        backward->varies[(*stage)->id] = true;
    Stages order = {0};
    FOR_EACH (item, graph->stages) {
        Stage *stage = *item;
        Stages reads = stage_list_reads(graph->arena, stage);
        FOR_EACH (read, reads)
            backward->varies[stage->id] |=
                varies(*read, backward) && dtype_is_float(stage->type) && !stage->cancels_out;
        int first = order.count;
        if (varies(stage, backward) && stage->body)
            rewrite_separate_sum(graph, stage, &order);
        if (order.count > first)
            backward->varies[order.items[first]->id] = dtype_is_float(order.items[first]->type);
        LIST_PUSH(graph->arena, order, stage);
    }
    graph->stages = order;
    backward->stage_ids = graph->stage_ids;
}

static Status require_float(const Stage *stage)
{
    if (dtype_is_float(stage->type))
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT, "\"%s\" is %s, and only floats have gradients", stage->name,
                        dtype_name(stage->type));
}

Status graph_differentiate(Graph *graph, Stage *result, Stages wanted, Stage **out_gradients)
{
    TRY(require_float(result));
    FOR_EACH (stage, wanted)
        TRY(require_float(*stage));
    Backward backward = {.graph = graph};
    find_varying(&backward, wanted);
    backward.shares = NEW_ARRAY(graph->arena, Stages, backward.stage_ids);
    Stage **totals = NEW_ARRAY(graph->arena, Stage *, backward.stage_ids);
    int forward_count = graph->stages.count;
    graph->node = result->node;
    LIST_PUSH(graph->arena, backward.shares[result->id], filled(&backward, result, "seed", 1));
    for (int i = forward_count - 1; i >= 0; i--) {
        Stage *stage = graph->stages.items[i];
        if (!varies(stage, &backward) || !backward.shares[stage->id].count)
            continue;
        backward.at = stage;
        graph->node = stage->node;
        totals[stage->id] = total_gradient(&backward, stage);
        TRY(step_back(&backward, stage, totals[stage->id]));
    }
    for (int i = 0; i < wanted.count; i++) {
        Stage *total = totals[wanted.items[i]->id];
        out_gradients[i] = total ? total : total_gradient(&backward, wanted.items[i]);
    }
    return OK;
}
