#include "compiler/lower/lower.h"

const Expr *flatten_address(const Expr *expr, void *unused)
{
    (void)unused;
    if (expr->kind != EXPR_ADDRESS)
        return expr;
    return expr_substitute(expr->buffer->address, expr->buffer->coordinates.items, expr->args, expr->count);
}

const Stmt *flatten_addresses(const Stmt *body)
{
    return stmt_rewrite(body, flatten_address, NULL);
}
