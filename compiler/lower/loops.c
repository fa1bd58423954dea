#include "compiler/lower/loops.h"

#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/indices/index.h"
#include "compiler/graph/intern.h"

static const Stmt *make(const Expr *neighbour, Stmt stmt)
{
    stmt.arena = expr_arena(neighbour);
    stmt.is_collective =
        (stmt.body && stmt.body->is_collective) || (stmt.otherwise && stmt.otherwise->is_collective);
    return arena_copy(stmt.arena, &stmt, sizeof stmt);
}

const Stmt *stmt_block(Arena *arena, const Stmt *const *parts, int count)
{
    Stmt *block = NEW(arena, Stmt);
    block->arena = arena;
    for (int i = 0; i < count; i++) {
        block->is_collective |= parts[i] && parts[i]->is_collective;
        if (parts[i] && parts[i]->kind == STMT_BLOCK) {
            FOR_EACH (child, parts[i]->children)
                LIST_PUSH(arena, block->children, *child);
        } else if (parts[i]) {
            LIST_PUSH(arena, block->children, parts[i]);
        }
    }
    return block->children.count > 1 ? block : block->children.count ? block->children.items[0] : NULL;
}

const Expr *turns_allowed(const Expr *condition, const Expr *var)
{
    const Expr *slack = bounds_slack(condition);
    int64_t step = 0;
    if (!slack || slack->has_loads || !index_step(slack, var, &step) || step >= 0 || step == INT64_MIN)
        return NULL;
    return expr_add_by(expr_div_by(expr_replace(slack, var, expr_index(var->pool, 0)), -step), 1);
}

const Stmt *stmt_for(LoopMode mode, const Expr *var, const Expr *extent, const Stmt *body)
{
    if (!body || extent->range.high <= 0)
        return NULL;
    if (expr_is(extent, 1) && mode != LOOP_PARALLEL)
        return stmt_replace(body, var, expr_index(var->pool, 0));
    bool is_guarded =
        mode == LOOP_SERIAL && body->kind == STMT_IF && !body->otherwise && !body->is_collective;
    const Expr *turns = is_guarded ? turns_allowed(body->value, var) : NULL;
    if (turns)
        return stmt_for(mode, var, expr_min(extent, turns), body->body);
    return make(var, (Stmt){.kind = STMT_FOR, .mode = mode, .var = var, .value = extent, .body = body});
}

const Stmt *stmt_while(const Expr *condition, const Stmt *body)
{
    if (!body || expr_is(condition, false))
        return NULL;
    return make(condition, (Stmt){.kind = STMT_WHILE, .value = condition, .body = body});
}

const Stmt *stmt_let(const Expr *var, const Expr *value, const Stmt *body)
{
    if (!body || value->kind == EXPR_CONSTANT || var->range.high == 0)
        return stmt_replace(body, var, var->range.high ? value : expr_index(var->pool, 0));
    return make(var, (Stmt){.kind = STMT_LET, .var = var, .value = value, .body = body});
}

const Stmt *stmt_if(const Expr *condition, const Stmt *body, const Stmt *otherwise)
{
    if (condition->kind == EXPR_CONSTANT || body == otherwise)
        return expr_is(condition, false) ? otherwise : body;
    if (!body)
        return make(condition, (Stmt){.kind = STMT_IF, .value = expr_not(condition), .body = otherwise});
    return make(condition, (Stmt){.kind = STMT_IF, .value = condition, .body = body, .otherwise = otherwise});
}

const Stmt *stmt_allocate(Buffer *buffer, const Stmt *body)
{
    return body ? make(buffer->count, (Stmt){.kind = STMT_ALLOCATE, .buffer = buffer, .body = body}) : NULL;
}

const Stmt *stmt_store(Buffer *buffer, const Expr *index, const Expr *value, const Expr *active)
{
    return make(
        index,
        (Stmt){.kind = STMT_STORE, .buffer = buffer, .index = index, .value = value, .active = active});
}

const Stmt *stmt_prefetch(Buffer *buffer, const Expr *index, bool is_distant)
{
    return make(index,
                (Stmt){.kind = STMT_PREFETCH, .buffer = buffer, .index = index, .is_distant = is_distant});
}

const Stmt *stmt_poll(Arena *arena)
{
    Stmt poll = {.kind = STMT_POLL, .arena = arena};
    return arena_copy(arena, &poll, sizeof poll);
}

const Stmt *stmt_barrier(Arena *arena)
{
    Stmt barrier = {.kind = STMT_BARRIER, .arena = arena, .is_collective = true};
    return arena_copy(arena, &barrier, sizeof barrier);
}

const Stmt *stmt_together(const Stmt *body)
{
    if (!body)
        return NULL;
    Stmt together = {.kind = STMT_TOGETHER, .body = body, .arena = body->arena, .is_collective = true};
    return arena_copy(body->arena, &together, sizeof together);
}

const Expr *expr_address(Buffer *buffer, const Expr *const *indices)
{
    Expr pattern = {.kind = EXPR_ADDRESS, .type = DTYPE_I64, .buffer = buffer};
    return expr_intern(buffer->count->pool, pattern, indices, buffer->coordinates.count);
}

const Expr *expr_read(Buffer *buffer, const Expr *index)
{
    return expr_intern(index->pool, (Expr){.kind = EXPR_READ, .type = buffer->type, .buffer = buffer}, &index,
                       1);
}

const Expr *expr_read_vector(Buffer *buffer, const Expr *index, int lanes, const Expr *active)
{
    Expr pattern = {.kind = EXPR_READ, .type = dtype_widened(buffer->type), .lanes = lanes, .buffer = buffer};
    return expr_intern(index->pool, pattern, (const Expr *[]){index, active}, 2);
}

const Expr *expr_across(ExprKind combiner, const Expr *vector)
{
    Expr pattern = {.kind = EXPR_ACROSS, .type = vector->type, .lanes = 1, .combiner = combiner};
    return expr_intern(vector->pool, pattern, &vector, 1);
}

const Expr *expr_across_threads(ExprKind combiner, const Expr *value, int64_t width)
{
    Expr pattern = {.kind = EXPR_ACROSS, .type = value->type, .combiner = combiner};
    return expr_intern(value->pool, pattern, (const Expr *[]){value, expr_index(value->pool, width)}, 2);
}

static const Stmt *transform_part(const Stmt *part, StmtTransform *transform, void *context)
{
    return part ? transform(part, context) : NULL;
}

/* A side that cannot run is not worth transforming. */
static const Stmt *rebuild_if(const Stmt *stmt, StmtTransform *transform, void *context)
{
    const Stmt *body = expr_is(stmt->value, false) ? NULL : transform_part(stmt->body, transform, context);
    return stmt_if(stmt->value, body,
                   expr_is(stmt->value, true) ? NULL : transform_part(stmt->otherwise, transform, context));
}

/* Makes the statement again from its fields, so that it is simplified, and its parts through `transform`. */
static const Stmt *rebuild(Arena *arena, const Stmt *stmt, StmtTransform *transform, void *context)
{
    if (stmt->kind == STMT_IF)
        return rebuild_if(stmt, transform, context);
    const Stmt *body = transform_part(stmt->body, transform, context);
    switch (stmt->kind) {
    case STMT_FOR: return stmt_for(stmt->mode, stmt->var, stmt->value, body);
    case STMT_WHILE: return stmt_while(stmt->value, body);
    case STMT_LET: return stmt_let(stmt->var, stmt->value, body);
    case STMT_ALLOCATE: return stmt_allocate(stmt->buffer, body);
    case STMT_STORE: return stmt_store(stmt->buffer, stmt->index, stmt->value, stmt->active);
    case STMT_PREFETCH: return stmt_prefetch(stmt->buffer, stmt->index, stmt->is_distant);
    case STMT_POLL: return stmt_poll(arena);
    case STMT_BARRIER: return stmt_barrier(arena);
    case STMT_TOGETHER: return stmt_together(body);
    default: break;
    }
    const Stmt **parts = NEW_ARRAY(arena, const Stmt *, stmt->children.count);
    for (int i = 0; i < stmt->children.count; i++)
        parts[i] = transform(stmt->children.items[i], context);
    return stmt_block(arena, parts, stmt->children.count);
}

const Stmt *stmt_map(const Stmt *stmt, StmtTransform *transform, void *context)
{
    return stmt ? rebuild(stmt->arena, stmt, transform, context) : NULL;
}

static const Stmt *rewrite(const Stmt *stmt, void *walk)
{
    Stmt changed = *stmt;
    if (stmt->value)
        changed.value = rewrite_apply(walk, stmt->value);
    if (stmt->kind == STMT_STORE || stmt->kind == STMT_PREFETCH)
        changed.index = rewrite_apply(walk, stmt->index);
    if (stmt->active)
        changed.active = rewrite_apply(walk, stmt->active);
    return stmt_map(&changed, rewrite, walk);
}

const Stmt *stmt_rewrite(const Stmt *stmt, ExprRewriter *rewriter, void *context)
{
    Arena scratch = {0};
    const Stmt *result = stmt ? rewrite(stmt, &(Rewrite){{.arena = &scratch}, rewriter, context}) : NULL;
    arena_free(&scratch);
    return result;
}

const Stmt *stmt_substitute(const Stmt *stmt, const Expr *const *from, const Expr *const *to, int count)
{
    Arena scratch = {0};
    Rewrite walk = rewrite_substituting(&scratch, from, to, count);
    const Stmt *result = stmt ? rewrite(stmt, &walk) : NULL;
    arena_free(&scratch);
    return result;
}

const Stmt *stmt_replace(const Stmt *stmt, const Expr *from, const Expr *to)
{
    return stmt_substitute(stmt, &from, &to, 1);
}

static void collect(Arena *arena, const Stmt *stmt, Stmts *list)
{
    if (!stmt)
        return;
    LIST_PUSH(arena, *list, stmt);
    collect(arena, stmt->body, list);
    collect(arena, stmt->otherwise, list);
    FOR_EACH (child, stmt->children)
        collect(arena, *child, list);
}

Stmts stmt_list(Arena *arena, const Stmt *stmt)
{
    Stmts list = {0};
    collect(arena, stmt, &list);
    return list;
}

Exprs stmt_exprs(Arena *arena, const Stmt *stmt)
{
    ExprMap seen = {.arena = arena};
    Exprs nodes = {0};
    Stmts list = stmt_list(arena, stmt);
    FOR_EACH (item, list) {
        const Expr *fields[] = {(*item)->value, (*item)->index, (*item)->active};
        for (int i = 0; i < COUNT_OF(fields); i++)
            if (fields[i])
                expr_collect(&seen, fields[i], arena, &nodes);
    }
    return nodes;
}
