/* Replaces each unrolled loop by a copy of its body for each turn. */
#include "compiler/lower/lower.h"

static const Stmt *unroll(const Stmt *stmt, void *unused)
{
    if (stmt->kind != STMT_FOR || stmt->mode != LOOP_UNROLLED)
        return stmt_map(stmt, unroll, unused);
    Arena *arena = expr_arena(stmt->var);
    int count = (int)stmt->value->value.integer;
    const Stmt **turns = NEW_ARRAY(arena, const Stmt *, count);
    for (int turn = 0; turn < count; turn++)
        turns[turn] = unroll_loops(stmt_replace(stmt->body, stmt->var, expr_index(stmt->var->pool, turn)));
    return stmt_block(arena, turns, count);
}

const Stmt *unroll_loops(const Stmt *body)
{
    return body ? unroll(body, NULL) : NULL;
}
