#include <string.h>

#include "compiler/graph/walk.h"
#include "compiler/lower/lower.h"

/* Past this many expression nodes, the C compiler would take minutes. */
#define MOST_UNROLLED_NODES 1e6

static double unrolled_size(const Stmt *stmt)
{
    if (!stmt)
        return 0;
    double size = unrolled_size(stmt->body) + unrolled_size(stmt->otherwise);
    FOR_EACH (child, stmt->children)
        size += unrolled_size(*child);
    if (stmt->kind == STMT_FOR && stmt->mode == LOOP_UNROLLED)
        size *= (double)stmt->value->value.integer;
    return size + (stmt->kind == STMT_STORE ? expr_count_nodes(stmt->value) : 1);
}

static Status refuse_size(const Kernel *kernel)
{
    return source_error(kernel->place,
                        "the kernel for \"%s\" is too large once unrolled; unroll or inline less",
                        kernel->label);
}

Status check_unrolled_size(const Kernel *kernel)
{
    return unrolled_size(kernel->body) > MOST_UNROLLED_NODES ? refuse_size(kernel) : OK;
}

/* More would take the C compiler many seconds. It is refused only where someone wrote a schedule to change.
 */
Status check_source_size(const Kernel *kernel, const char *source)
{
    enum { MOST_SOURCE_BYTES = 400 << 10 };
    return kernel->place.file && strlen(source) > MOST_SOURCE_BYTES ? refuse_size(kernel) : OK;
}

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
