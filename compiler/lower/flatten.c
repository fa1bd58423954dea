/* Turns coordinates into addresses, by each buffer's layout. */
#include "compiler/lower/lower.h"

const Expr *flatten_address(const Expr *expr, void *unused)
{
    (void)unused;
    if (expr->kind != EXPR_ADDRESS)
        return expr;
    const Buffer *buffer = expr->buffer;
    const Expr *address =
        expr_substitute(buffer->address, buffer->coordinates.items, expr->args, expr->count);
    /* An axis of one element or none is not in the address, but an index on it must still be checked. */
    for (int axis = 0; axis < expr->count; axis++)
        if (!expr->args[axis]->is_total && !expr_uses(buffer->address, buffer->coordinates.items[axis]))
            address = expr_add(address, expr->args[axis]);
    return address;
}

const Stmt *flatten_addresses(const Stmt *body)
{
    return stmt_rewrite(body, flatten_address, NULL);
}
