/* A GPU's thread has no vector arithmetic, but it can move a vector to or from memory in one instruction. So
 * a vector loop is unrolled, and its neighbouring reads and its store go through registers. Where a lane is
 * past the edge, or an address is not aligned, the lanes go one at a time. */
#include "compiler/graph/indices/index.h"
#include "compiler/lower/lower.h"

typedef struct {
    Arena *arena;
    const Expr *lane;
    const Expr *is_wide; /* the condition for the wide version */
    Exprs reads, replacements;
    Stmts loads;
    Buffers registers;
} Widener;

/* The index of the first lane, if the others follow it and it may be aligned. */
static const Expr *claim(Widener *widener, const Buffer *buffer, const Expr *index)
{
    int64_t step = 0;
    bool is_memory = buffer->storage == STORAGE_ARGUMENT || buffer->storage == STORAGE_SHARED;
    if (!is_memory || dtype_size(buffer->type) > 4 || !index->is_total ||
        !index_step(index, widener->lane, &step) || step != 1)
        return NULL;
    const Expr *zero = expr_index(index->pool, 0), *start = expr_replace(index, widener->lane, zero);
    const Expr *is_aligned = expr_equal(expr_mod(start, widener->lane->extent), zero);
    if (expr_is(is_aligned, false) || (buffer->storage == STORAGE_SHARED && !expr_is(is_aligned, true)))
        return NULL;
    if (!expr_uses(widener->is_wide, is_aligned))
        widener->is_wide = expr_and(widener->is_wide, is_aligned);
    return start;
}

static Buffer *add_registers(Widener *widener, DType type)
{
    Buffer *buffer = NEW(widener->arena, Buffer);
    *buffer = (Buffer){.name = "lanes",
                       .storage = STORAGE_REGISTERS,
                       .type = type,
                       .count = widener->lane->extent,
                       .lanes = 1};
    LIST_PUSH(widener->arena, widener->registers, buffer);
    return buffer;
}

static const Stmt *move(const Widener *widener, Buffer *to, const Expr *to_index, Buffer *from,
                        const Expr *from_index)
{
    const Expr *lanes = widener->lane->extent;
    return stmt_store(to, to_index, expr_read_vector(from, from_index, (int)lanes->value.integer, lanes),
                      lanes);
}

/* Only the reads that every lane makes. */
static void widen_reads(Widener *widener, ExprMap *seen, const Expr *expr)
{
    if (!expr->has_loads || expr_map_get(seen, expr))
        return;
    expr_map_put(seen, expr, expr);
    const Expr *start = expr->kind == EXPR_READ ? claim(widener, expr->buffer, expr->args[0]) : NULL;
    if (start) {
        Buffer *registers = add_registers(widener, expr->buffer->type);
        LIST_PUSH(widener->arena, widener->loads,
                  move(widener, registers, expr_index(expr->pool, 0), expr->buffer, start));
        LIST_PUSH(widener->arena, widener->reads, expr);
        LIST_PUSH(widener->arena, widener->replacements, expr_read(registers, widener->lane));
    }
    for (int i = 0; i < (expr->kind == EXPR_SELECT ? 1 : expr->count); i++)
        widen_reads(widener, seen, expr->args[i]);
}

static const Stmt *widen_store(Widener *widener, const Stmt *store)
{
    const Expr *lane = widener->lane;
    widen_reads(widener, &(ExprMap){.arena = widener->arena}, store->value);
    const Expr *value = expr_substitute(store->value, widener->reads.items, widener->replacements.items,
                                        widener->reads.count);
    const Expr *start = claim(widener, store->buffer, store->index);
    Buffer *results = start ? add_registers(widener, store->buffer->type) : NULL;
    const Stmt *compute =
        stmt_store(start ? results : store->buffer, start ? lane : store->index, value, NULL);
    const Stmt *wide =
        STMT_SEQUENCE(widener->arena, stmt_block(widener->arena, widener->loads.items, widener->loads.count),
                      stmt_for(LOOP_UNROLLED, lane, lane->extent, compute),
                      start ? move(widener, store->buffer, start, results, expr_index(lane->pool, 0)) : NULL);
    FOR_EACH (buffer, widener->registers)
        wide = stmt_allocate(*buffer, wide);
    return widener->registers.count ? wide : NULL;
}

static const Expr *holds_in_all_lanes(const Expr *condition, const Expr *lane)
{
    if (condition->kind == EXPR_AND)
        return expr_and(holds_in_all_lanes(condition->args[0], lane),
                        holds_in_all_lanes(condition->args[1], lane));
    const Expr *all = expr_replace(condition, lane, expr_index(lane->pool, lane->range.high));
    for (int64_t other = 0;
         other < lane->range.high && expr_uses(condition, lane) && !turns_allowed(condition, lane); other++)
        all = expr_and(all, expr_replace(condition, lane, expr_index(lane->pool, other)));
    return all;
}

static const Stmt *widen(const Stmt *stmt, void *lanes)
{
    if (stmt->kind != STMT_FOR || stmt->mode != LOOP_VECTOR)
        return stmt_map(stmt, widen, lanes);
    const Stmt *narrow = stmt_for(LOOP_UNROLLED, stmt->var, stmt->value, stmt->body), *inner = stmt->body;
    Widener widener = {stmt->arena, stmt->var, .is_wide = expr_bool(stmt->var->pool, true)};
    for (; inner->kind == STMT_IF && !inner->otherwise; inner = inner->body)
        widener.is_wide = expr_and(widener.is_wide, holds_in_all_lanes(inner->value, stmt->var));
    const Stmt *wide = inner->kind == STMT_STORE && expr_is(stmt->value, *(int *)lanes)
                           ? widen_store(&widener, inner)
                           : NULL;
    return wide ? stmt_if(widener.is_wide, wide, narrow) : narrow;
}

const Stmt *widen_accesses(const Stmt *body, int lanes)
{
    return body ? widen(body, &lanes) : NULL;
}
