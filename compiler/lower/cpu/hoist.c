/* Names the part of an address that a loop does not change, and works it out before the loop. C compilers do
 * this themselves for constant strides, but are slow over quotients and sizes that vary, and miss some. */
#include "compiler/graph/indices/polynomial.h"
#include "compiler/lower/lower.h"

typedef struct {
    Arena *arena;
    ExprMap inner;      /* the variables of the loop, and those bound inside it */
    Exprs names, bases; /* in pairs */
} Hoister;

static bool varies(const Hoister *hoister, const Expr *atom)
{
    if (atom->kind == EXPR_VAR || !atom->is_total)
        return !atom->is_total || expr_map_get(&hoister->inner, atom);
    return atom->has_vars && (varies(hoister, atom->args[0]) || varies(hoister, atom->args[1]));
}

static const Expr *name_base(Hoister *hoister, const Expr *base)
{
    int place = expr_position(hoister->bases.items, hoister->bases.count, base);
    if (place >= 0)
        return hoister->names.items[place];
    LIST_PUSH(hoister->arena, hoister->bases, base);
    LIST_PUSH(hoister->arena, hoister->names, expr_var("base", expr_index(base->pool, INT64_MAX)));
    return hoister->names.items[hoister->names.count - 1];
}

static const Expr *hoist_address(Hoister *hoister, const Expr *address)
{
    Polynomial terms, fixed;
    polynomial_of(&terms, address);
    polynomial_clear(&fixed, address->pool);
    bool is_costly = false;
    for (const Term *term = terms.terms; term < terms.terms + terms.count && term->degree; term++) {
        bool is_fixed = true;
        for (int i = 0; i < term->degree; i++)
            is_fixed = is_fixed && !varies(hoister, term->atoms[i]);
        if (is_fixed)
            polynomial_add_term(&fixed, term);
        is_costly |= is_fixed && (term->degree > 1 || term->atoms[0]->count);
    }
    if (!is_costly || terms.overflowed)
        return address;
    const Expr *base = polynomial_expr(&fixed);
    return expr_add(expr_sub(address, base), name_base(hoister, base));
}

static const Expr *hoist_read(const Expr *expr, void *hoister)
{
    return expr->kind == EXPR_READ && expr->lanes == 1
               ? expr_read(expr->buffer, hoist_address(hoister, expr->args[0]))
               : expr;
}

static const Stmt *hoist(const Stmt *stmt, void *arena)
{
    if (stmt->kind != STMT_FOR || stmt->mode != LOOP_SERIAL)
        return stmt_map(stmt, hoist, arena);
    Hoister hoister = {.arena = arena, .inner.arena = arena};
    Stmts inside = stmt_list(arena, stmt);
    FOR_EACH (item, inside)
        if ((*item)->var)
            expr_map_put(&hoister.inner, (*item)->var, *item);
    const Stmt *loop = stmt_map(stmt_rewrite(stmt, hoist_read, &hoister), hoist, arena);
    for (int i = hoister.names.count - 1; i >= 0; i--)
        loop = stmt_let(hoister.names.items[i], hoister.bases.items[i], loop);
    return loop;
}

const Stmt *hoist_addresses(Arena *arena, const Stmt *body)
{
    return body ? hoist(body, arena) : NULL;
}
