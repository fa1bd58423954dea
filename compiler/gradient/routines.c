/* Gradients through the routines that say what they mean. A sort gives only indices, and needs none. */
#include "compiler/graph/routines/routines.h"
#include "compiler/gradient/backward.h"
#include "compiler/graph/routine.h"

static Stage *declare_like(Backward *backward, const char *role, DType type)
{
    const Stage *like = backward->at;
    Graph *graph = backward->graph;
    return graph_declare(graph, arena_format(graph->arena, "%s.%s", like->name, role), type, like->rank,
                         like->shape, NULL);
}

/* A term counts in its own total and in all that follow. */
static Status through_running_sum(Backward *backward, Stage *stage, Stage *gradient, Scan scan)
{
    Stage *totals = declare_like(backward, "later", gradient->type);
    graph_scan(backward->graph, totals,
               (Scan){expr_load(gradient, totals->axes), EXPR_ADD, scan.axis, !scan.from_end});
    Adjoint adjoint = {scan.term, expr_bool(stage->pool, true), expr_load(totals, stage->axes)};
    return backward_send(backward, adjoint, axes_as_list(stage));
}

/* For each element, the number of the last point whose value it holds, or -1 if it holds the base's. */
static Stage *find_sources(Backward *backward, Stage *stage, const Scatter *scatter, const Expr *number)
{
    const Expr *none = expr_index(stage->pool, -1);
    Scatter marks = *scatter;
    marks.base = backward_store(backward, "untouched", axes_as_list(stage), none)->stage;
    marks.value = number;
    if (scatter->combines) {
        stage_mark_searched(scatter->value);
        marks.value =
            expr_select(expr_equal(scatter->value, stage_read(stage, scatter->position)), number, none);
        marks.combiner = EXPR_MAX;
    }
    Stage *sources = declare_like(backward, "sources", DTYPE_I64);
    graph_scatter(backward->graph, sources, &marks);
    return sources;
}

static Status through_scatter(Backward *backward, Stage *stage, Stage *gradient, const Scatter *scatter)
{
    const Expr *always = expr_bool(stage->pool, true), *number = expr_index(stage->pool, 0);
    Adjoint update = {scatter->value, always, expr_load(gradient, scatter->position)};
    Adjoint base = {scatter->base ? expr_load(scatter->base, stage->axes) : NULL, always,
                    expr_load(gradient, stage->axes)};
    if (scatter->base && !(scatter->combines && scatter->combiner == EXPR_ADD)) {
        for (int i = 0; i < scatter->var_count; i++)
            number = expr_add(expr_mul(number, scatter->vars[i]->extent), scatter->vars[i]);
        Stage *sources = find_sources(backward, stage, scatter, number);
        update.guard = expr_equal(expr_load(sources, scatter->position), number);
        base.guard = expr_less(expr_load(sources, stage->axes), expr_index(stage->pool, 0));
    }
    TRY(backward_send(backward, update, (Exprs){(const Expr **)scatter->vars, scatter->var_count, 0}));
    return base.node ? backward_send(backward, base, axes_as_list(stage)) : OK;
}

Status backward_through_routine(Backward *backward, Stage *stage, Stage *gradient)
{
    const Procedure *procedure = stage->call->procedure;
    if (!procedure)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "op \"%s\" has only hand-written kernels, which have no gradient; give it a body",
                            stage->call->name);
    if (procedure->scan && procedure->scan->combiner == EXPR_ADD)
        return through_running_sum(backward, stage, gradient, *procedure->scan);
    if (procedure->scatter && !(procedure->scatter->combines && procedure->scatter->combiner == EXPR_MUL))
        return through_scatter(backward, stage, gradient, procedure->scatter);
    return status_error(STATUS_UNIMPLEMENTED,
                        "there is no gradient for \"%s\", which is made by the routine \"%s\"", stage->name,
                        stage->call->name);
}
