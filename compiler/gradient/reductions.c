/* What each term of a reduction gets of the result's gradient. */
#include "compiler/gradient/backward.h"
#include "compiler/graph/walk.h"
#include "compiler/schedule/schedule.h"

typedef struct {
    Backward *backward;
    Stage *stage;
    const Expr *term, *outer, *zero;
} Terms;

/* Another reduction over the same points. */
static const Expr *reduce_alike(const Terms *terms, const char *role, ExprKind combiner, const Expr *term)
{
    const Expr *own = terms->stage->body;
    return backward_store(terms->backward, role, axes_as_list(terms->stage),
                          expr_reduce(combiner, term, own->args + 1, own->count - 1));
}

static const Expr *count_where(const Terms *terms, const char *role, const Expr *condition)
{
    const Expr *one = expr_real(condition->pool, terms->zero->type, 1);
    return reduce_alike(terms, role, EXPR_ADD, expr_select(condition, one, terms->zero));
}

/* The product of the others, which is not a quotient if one of them is zero. */
static const Expr *share_of_product(const Terms *terms)
{
    const Expr *is_zero = expr_equal(terms->term, terms->zero),
               *one = expr_real(is_zero->pool, terms->zero->type, 1);
    const Expr *factor = expr_select(is_zero, one, terms->term),
               *zeros = count_where(terms, "zeros", is_zero);
    const Expr *others = expr_div(reduce_alike(terms, "nonzero", EXPR_MUL, factor), factor);
    return expr_select(expr_equal(zeros, expr_select(is_zero, one, terms->zero)),
                       expr_mul(terms->outer, others), terms->zero);
}

/* Terms that tie share equally. Arithmetic that is done twice need not round alike, so the terms are stored,
 * and searched afresh, unless they are elements already. */
static Status share_of_extreme(const Terms *terms, Exprs points, const Expr **out_share)
{
    const Expr *term = terms->term, *extreme = expr_load(terms->stage, terms->stage->axes);
    if (!stage_mark_searched(term)) {
        if (points.count > MAX_RANK)
            return status_error(STATUS_UNIMPLEMENTED, "the gradient of \"%s\" would have over %d axes",
                                terms->stage->name, MAX_RANK);
        term = backward_store(terms->backward, "terms", points, term);
        term->stage->is_searched = true;
        extreme = reduce_alike(terms, "extreme", terms->stage->body->combiner, term);
    }
    const Expr *is_extreme = expr_equal(term, extreme);
    const Expr *each = backward_store(terms->backward, "each", axes_as_list(terms->stage),
                                      expr_div(terms->outer, count_where(terms, "ties", is_extreme)));
    *out_share = expr_select(is_extreme, each, terms->zero);
    return OK;
}

Status backward_through_reduction(Backward *backward, Stage *stage, Stage *gradient)
{
    const Expr *reduction = stage->body, *share = expr_load(gradient, stage->axes);
    Terms terms = {backward, stage, reduction->args[0], share, expr_real(stage->pool, share->type, 0)};
    Exprs points = schedule_loop_vars(stage);
    if (reduction->combiner == EXPR_MUL)
        share = share_of_product(&terms);
    else if (reduction->combiner != EXPR_ADD)
        TRY(share_of_extreme(&terms, points, &share));
    return backward_send(backward, (Adjoint){terms.term, expr_bool(stage->pool, true), share}, points);
}
