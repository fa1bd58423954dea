/* A barrier must be reached by all of a block's threads or by none. So a test, such as that of a ragged edge,
 * is moved inwards past whatever the threads do together, even if they would all agree on it.
 *
 * And a loop with a barrier in it gets one at the end of each turn, so that the next turn overwrites nothing
 * that is still being read. At the start would do for that, but PoCL 3.1 miscompiles some loops whose turns
 * end in a test that differs between threads. */
#include "compiler/lower/lower.h"

typedef struct {
    const Expr *pending; /* the tests that are being moved */
} Context;

static const Stmt *converge(const Stmt *stmt, void *outer);

static bool is_barrier(const Stmt *stmt)
{
    return stmt && stmt->kind == STMT_BARRIER;
}

static bool ends_in_barrier(const Stmt *stmt)
{
    if (stmt->kind == STMT_BLOCK)
        return ends_in_barrier(stmt->children.items[stmt->children.count - 1]);
    return stmt->kind == STMT_LET || stmt->kind == STMT_ALLOCATE ? ends_in_barrier(stmt->body)
                                                                 : is_barrier(stmt);
}

static const Stmt *end_turn(const Stmt *body)
{
    return body && body->is_collective && !ends_in_barrier(body)
               ? STMT_SEQUENCE(body->arena, body, stmt_barrier(body->arena))
               : body;
}

/* Neighbours that need no company share one test, and neighbouring barriers become one. */
static const Stmt *converge_block(const Stmt *block, Context *context)
{
    const Stmt *const *children = block->children.items;
    Stmts parts = {0};
    for (int first = 0, end = 1; first < block->children.count; first = end++) {
        while (end < block->children.count && !children[first]->is_collective &&
               !children[end]->is_collective)
            end++;
        const Stmt *part = converge(stmt_block(block->arena, children + first, end - first), context);
        if (part && !(is_barrier(part) && parts.count && is_barrier(parts.items[parts.count - 1])))
            LIST_PUSH(block->arena, parts, part);
    }
    return stmt_block(block->arena, parts.items, parts.count);
}

static const Stmt *converge(const Stmt *stmt, void *outer)
{
    Context context = *(Context *)outer;
    if (!stmt->is_collective)
        return stmt_if(context.pending, stmt, NULL);
    switch (stmt->kind) {
    case STMT_BLOCK: return converge_block(stmt, &context);
    case STMT_BARRIER: return stmt;
    case STMT_TOGETHER:
        context.pending = expr_bool(context.pending->pool, true);
        return converge(stmt->body, &context);
    case STMT_IF:
        context.pending = expr_and(context.pending, stmt->value);
        return converge(stmt->body, &context);
    case STMT_FOR:
        return stmt_for(stmt->mode, stmt->var, stmt->value, end_turn(converge(stmt->body, &context)));
    default: return stmt_map(stmt, converge, &context);
    }
}

const Stmt *converge_threads(const Kernel *kernel)
{
    return kernel->body ? converge(kernel->body, &(Context){expr_bool(kernel->tasks->pool, true)}) : NULL;
}
