/* The stages that are computed inside another's loop, and on a GPU the barriers that they need. */
#include "compiler/lower/builder.h"

static bool is_at(const Placed *guest, const Placed *host, int depth)
{
    return guest->host == host && guest->depth == depth;
}

static const Stmt *compute_guest(KernelBuilder *builder, const Placed *guest)
{
    if (guest->is_shared && guest->entry->staging)
        return builder_shared_copy(builder, guest).fetch;
    Destination element = builder_element(builder, guest->entry->stage, guest->nest.values.items);
    return builder_stage(builder, guest, guest->body, element);
}

static bool reads_any(const Stmt *stmt, Buffers buffers)
{
    Exprs nodes = stmt && buffers.count ? stmt_exprs(stmt->arena, stmt) : (Exprs){0};
    FOR_EACH (node, nodes)
        FOR_EACH (buffer, buffers)
            if ((*node)->kind == EXPR_READ && (*node)->buffer == *buffer)
                return true;
    return false;
}

/* The placement lists readers first. A guest tests its own bounds, so it is safe for threads that its host
 * has no work for, and a shared one needs them. */
const Stmt *builder_guests(KernelBuilder *builder, const Placed *host, int depth, const Stmt *body)
{
    Arena *arena = builder->arena;
    Stmts steps = {0};
    Buffers buffers = {0}, unpublished = {0};

    for (int i = builder->placement.count - 1; i >= 0 && body; i--) {
        const Placed *guest = builder->placement.items[i];
        if (!is_at(guest, host, depth) || guest->is_double_buffered)
            continue;
        const Stmt *compute = compute_guest(builder, guest);

        if (reads_any(compute, unpublished)) {
            LIST_PUSH(arena, steps, stmt_barrier(arena));
            unpublished.count = 0;
        }
        LIST_PUSH(arena, steps, builder->is_cooperative ? stmt_together(compute) : compute);
        LIST_PUSH(arena, buffers, builder_buffer(builder, guest->entry->stage));
        if (guest->is_shared)
            LIST_PUSH(arena, unpublished, buffers.items[buffers.count - 1]);
    }
    if (unpublished.count)
        LIST_PUSH(arena, steps, stmt_barrier(arena));
    LIST_PUSH(arena, steps, body);
    body = stmt_block(arena, steps.items, steps.count);
    for (int i = buffers.count - 1; i >= 0; i--)
        body = stmt_allocate(buffers.items[i], body);
    return body;
}

/* One barrier a turn is enough: it frees the half that the turn read, and publishes the other. The last
 * turn fills that half with stale registers, since a test there would cost registers in every turn. */
const Stmt *builder_loop(KernelBuilder *builder, const Placed *host, int depth, const Stmt *body)
{
    Arena *arena = builder->arena;
    Loop loop = host->nest.loops.items[depth];
    const Stmt *fetch = NULL, *put = NULL;
    Buffers buffers = {0};
    FOR_EACH (guest, builder->placement) {
        if (!is_at(*guest, host, depth) || !(*guest)->is_double_buffered || !body)
            continue;
        SharedCopy copy = builder_shared_copy(builder, *guest);
        fetch = STMT_SEQUENCE(arena, copy.fetch, fetch);
        put = STMT_SEQUENCE(arena, copy.put, put);
        LIST_PUSH(arena, buffers, builder_buffer(builder, (*guest)->entry->stage));
        if (copy.registers)
            LIST_PUSH(arena, buffers, copy.registers);
    }
    const Expr *turns = loop.var->extent;
    if (!buffers.count)
        return stmt_for(loop.mode, loop.var, turns, body);

    const Expr *zero = expr_index(turns->pool, 0), *next = expr_add_by(loop.var, 1),
               *has_next = expr_less(next, turns);
    const Stmt *first =
        stmt_if(expr_less(zero, turns), stmt_replace(STMT_SEQUENCE(arena, fetch, put), loop.var, zero), NULL);
    fetch = stmt_if(has_next, stmt_replace(fetch, loop.var, next), NULL);
    put = stmt_replace(put, loop.var, expr_mod_by(next, 2));
    body = STMT_SEQUENCE(arena, stmt_together(fetch), body, stmt_together(put), stmt_barrier(arena));
    body = STMT_SEQUENCE(arena, stmt_together(first), stmt_barrier(arena),
                         stmt_for(loop.mode, loop.var, turns, body));
    FOR_EACH (buffer, buffers)
        body = stmt_allocate(*buffer, body);
    return body;
}
