/* Gradients through the routines that say what they mean. A sort gives only indices, and needs none. */
#include "compiler/graph/routines/routines.h"
#include "compiler/gradient/backward.h"
#include "compiler/graph/routine.h"
#include "compiler/graph/walk.h"

static Stage *declare_like(Backward *backward, const char *role, DType type)
{
    const Stage *like = backward->at;
    Graph *graph = backward->graph;
    return graph_declare(graph, arena_format(graph->arena, "%s.%s", like->name, role), type, like->rank,
                         like->shape, NULL);
}

static const Expr *scan_like(Backward *backward, const char *role, Scan scan)
{
    const Stage *like = backward->at;
    Stage *totals = declare_like(backward, role, scan.term->type);
    scan.term = expr_substitute(scan.term, like->axes, totals->axes, like->rank);
    graph_scan(backward->graph, totals, scan);
    return expr_load(totals, like->axes);
}

/* A factor's share of a product is that of the others. So the zeros are counted, and the rest multiplied. */
static const Expr *count_zero(const Expr *factor)
{
    return expr_cast(factor->type, expr_equal(factor, expr_real(factor->pool, factor->type, 0)));
}

static const Expr *unless_zero(const Expr *factor)
{
    return expr_add(factor, count_zero(factor));
}

static const Expr *if_equal(const Expr *a, const Expr *b, const Expr *value)
{
    return expr_select(expr_equal(a, b), value, expr_real(value->pool, value->type, 0));
}

/* A term counts in its own total and in all that follow. */
static const Expr *sum_later(Backward *backward, Scan scan, const Expr *value)
{
    return scan_like(backward, "later", (Scan){value, EXPR_ADD, scan.axis, !scan.from_end});
}

static const Expr *share_of_running_product(Backward *backward, Scan scan, const Expr *outer)
{
    const Expr *zeros =
        scan_like(backward, "zeros", (Scan){count_zero(scan.term), EXPR_ADD, scan.axis, scan.from_end});
    const Expr *rest =
        scan_like(backward, "nonzero", (Scan){unless_zero(scan.term), EXPR_MUL, scan.axis, scan.from_end});
    const Expr *sums[2];
    for (int count = 0; count < 2; count++)
        sums[count] =
            sum_later(backward, scan,
                      if_equal(zeros, expr_real(zeros->pool, zeros->type, count), expr_mul(outer, rest)));
    return expr_select(expr_cast(DTYPE_BOOL, scan.term), expr_div(sums[0], scan.term), sums[1]);
}

static Status through_scan(Backward *backward, Stage *stage, Stage *gradient, Scan scan)
{
    const Expr *outer = expr_load(gradient, stage->axes);
    const Expr *share = scan.combiner == EXPR_ADD ? sum_later(backward, scan, outer)
                                                  : share_of_running_product(backward, scan, outer);
    return backward_send(backward, (Adjoint){scan.term, expr_bool(stage->pool, true), share},
                         axes_as_list(stage));
}

static Stage *scatter_like(Backward *backward, const char *role, Scatter scatter, ExprKind combiner,
                           const Expr *change(const Expr *))
{
    const Stage *like = backward->at;
    scatter.base =
        backward_store(backward, "start", axes_as_list(like), change(stage_read(scatter.base, like->axes)))
            ->stage;
    scatter.value = change(expr_cast(scatter.base->type, scatter.value));
    scatter.combiner = combiner;
    Stage *result = declare_like(backward, role, scatter.base->type);
    graph_scatter(backward->graph, result, &scatter);
    return result;
}

static void weigh_by_other_factors(Backward *backward, const Scatter *scatter, Adjoint *update, Adjoint *base)
{
    Stage *zeros = scatter_like(backward, "zeros", *scatter, EXPR_ADD, count_zero);
    Stage *rest = scatter_like(backward, "nonzero", *scatter, EXPR_MUL, unless_zero);
    Adjoint *adjoints[] = {update, base};
    for (int i = 0; i < COUNT_OF(adjoints); i++) {
        const Expr *const *place = i ? backward->at->axes : scatter->position;
        const Expr *factor = expr_cast(rest->type, adjoints[i]->node);
        const Expr *others = expr_div(expr_load(rest, place), unless_zero(factor));
        adjoints[i]->value =
            if_equal(expr_load(zeros, place), count_zero(factor), expr_mul(adjoints[i]->value, others));
    }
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
    if (scatter->base && scatter->combines && scatter->combiner == EXPR_MUL) {
        weigh_by_other_factors(backward, scatter, &update, &base);
    } else if (scatter->base && !(scatter->combines && scatter->combiner == EXPR_ADD)) {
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
    if (procedure->scan && (procedure->scan->combiner == EXPR_ADD || procedure->scan->combiner == EXPR_MUL))
        return through_scan(backward, stage, gradient, *procedure->scan);
    if (procedure->scatter)
        return through_scatter(backward, stage, gradient, procedure->scatter);
    return status_error(STATUS_UNIMPLEMENTED,
                        "there is no gradient for \"%s\", which is made by the routine \"%s\"", stage->name,
                        stage->call->name);
}
