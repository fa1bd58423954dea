#include "compiler/schedule/layout.h"

void layout_append(Layout *layout, int axis, TermKind kind, int64_t factor)
{
    layout->terms[layout->count++] = (StorageTerm){axis, kind, kind == TERM_WHOLE ? 0 : factor};
}

Layout layout_row_major(int rank)
{
    Layout layout = {0};
    for (int axis = 0; axis < rank; axis++)
        layout_append(&layout, axis, TERM_WHOLE, 0);
    return layout;
}

Layout layout_blocked(int rank, int axis, int64_t factor)
{
    Layout layout = layout_row_major(rank);
    layout.terms[axis] = (StorageTerm){axis, TERM_QUOTIENT, factor};
    layout_append(&layout, axis, TERM_REMAINDER, factor);
    return layout;
}

bool layout_equal(const Layout *a, const Layout *b)
{
    for (int i = 0; i < a->count && a->count == b->count; i++) {
        StorageTerm ours = a->terms[i], theirs = b->terms[i];
        if (ours.axis != theirs.axis || ours.kind != theirs.kind || ours.factor != theirs.factor)
            return false;
    }
    return a->count == b->count;
}

bool layout_is_row_major(const Layout *layout)
{
    for (int i = 0; i < layout->count; i++)
        if (layout->terms[i].axis != i)
            return false;
    return true;
}

static const Expr *term_extent(StorageTerm term, const Expr *size)
{
    if (term.kind == TERM_WHOLE)
        return size;
    return term.kind == TERM_QUOTIENT ? expr_ceil_div_by(size, term.factor)
                                      : expr_index(size->pool, term.factor);
}

const Expr *layout_count(const Layout *layout, ExprPool *pool, const Expr *const *shape)
{
    const Expr *count = expr_index(pool, 1);
    for (const StorageTerm *term = layout->terms; term < layout->terms + layout->count; term++)
        count = size_multiply(count, term_extent(*term, shape[term->axis]));
    return count;
}

const Expr *layout_address(const Layout *layout, ExprPool *pool, const Expr *const *shape,
                           const Expr *const *indices)
{
    const Expr *address = expr_index(pool, 0);
    for (const StorageTerm *term = layout->terms; term < layout->terms + layout->count; term++) {
        const Expr *index = indices[term->axis];
        if (term->kind != TERM_WHOLE)
            index = term->kind == TERM_QUOTIENT ? expr_div_by(index, term->factor)
                                                : expr_mod_by(index, term->factor);
        address = expr_add(expr_mul(address, term_extent(*term, shape[term->axis])), index);
    }
    return address;
}
