/* Turns each vector loop into statements on whole registers. Vectors hold masks, f32 values or integers that
 * fit i32. Whatever else varies by lane (another type, a scattered read, a read that only some lanes make) is
 * worked out lane by lane. */
#include "compiler/graph/indices/index.h"
#include "compiler/graph/intern.h"
#include "compiler/graph/walk.h"
#include "compiler/lower/lower.h"

typedef struct {
    const Expr *lane;   /* the loop's variable */
    const Expr *active; /* how many lanes, from the first, take part; at least one */
    int lanes;
    ExprMap done;
} Vectorizer;

static const Expr *vector_of(Vectorizer *vectorizer, const Expr *expr);

static const Expr *vector_node(const Vectorizer *vectorizer, ExprKind kind, DType type,
                               const Expr *const *args, int count)
{
    return expr_intern(vectorizer->lane->pool, (Expr){.kind = kind, .type = type, .lanes = vectorizer->lanes},
                       args, count);
}

static const Expr *all_lanes(const Vectorizer *vectorizer)
{
    return expr_index(vectorizer->lane->pool, vectorizer->lanes);
}

/* The index of the first lane, if the others follow it in memory. */
static const Expr *contiguous_start(const Vectorizer *vectorizer, const Buffer *buffer, const Expr *index)
{
    int64_t step = 0;
    bool holds_vectors = vectors_hold(dtype_widened(buffer->type)) &&
                         (buffer->storage != STORAGE_REGISTERS || buffer->lanes > 1);
    if (!holds_vectors || !index_step(index, vectorizer->lane, &step) || step != 1)
        return NULL;
    return expr_replace(index, vectorizer->lane, expr_index(index->pool, 0));
}

static bool is_choice(const Expr *expr)
{
    return expr->kind == EXPR_SELECT || expr->kind == EXPR_BLEND;
}

/* A vector of 16-bit floats is one of f32 values that have been rounded. It is only ever widened again. */
static bool is_narrowing(const Expr *expr)
{
    return expr->kind == EXPR_CAST && expr->args[0]->type == DTYPE_F32 &&
           dtype_widened(expr->type) == DTYPE_F32;
}

static bool works_on_vectors(const Vectorizer *vectorizer, const Expr *expr)
{
    if (expr->kind == EXPR_AND || expr->kind == EXPR_OR || expr->kind == EXPR_NOT)
        return true;
    if (is_choice(expr))
        return vectors_hold(expr->type) &&
               (expr->kind == EXPR_BLEND || !expr_uses(expr->args[0], vectorizer->lane));
    if (expr->kind == EXPR_CAST)
        return (vectors_hold(expr->type) && vectors_hold(expr->args[0]->type)) || is_narrowing(expr) ||
               (expr->type == DTYPE_F32 && is_narrowing(expr->args[0]));
    if (!expr_is_operator(expr->kind) || !vectors_hold(expr->args[0]->type))
        return expr->kind == EXPR_DOT;
    return expr->args[0]->type == DTYPE_F32 || expr->type == DTYPE_BOOL || expr->kind == EXPR_ADD ||
           expr->kind == EXPR_SUB || expr->kind == EXPR_MUL || expr->kind == EXPR_MIN ||
           expr->kind == EXPR_MAX;
}

/* `tensorize` makes a word only where the lanes' words follow one another. */
static const Expr *read_words(const Vectorizer *vectorizer, const Expr *word)
{
    const Expr *args[] = {expr_replace(word->args[0], vectorizer->lane, expr_index(word->pool, 0)),
                          vectorizer->active};
    Expr pattern = {
        .kind = EXPR_WORD, .type = word->type, .lanes = vectorizer->lanes, .buffer = word->buffer};
    return expr_intern(word->pool, pattern, args, 2);
}

static const Expr *make_vector(Vectorizer *vectorizer, const Expr *expr)
{
    if (!expr_uses(expr, vectorizer->lane))
        return vector_node(vectorizer, EXPR_BROADCAST, expr->type, &expr, 1);
    if (expr->kind == EXPR_WORD)
        return read_words(vectorizer, expr);
    bool widens = expr->kind == EXPR_CAST && expr->type == dtype_widened(expr->args[0]->type);
    const Expr *read = widens ? expr->args[0] : expr;
    const Expr *start =
        read->kind == EXPR_READ ? contiguous_start(vectorizer, read->buffer, read->args[0]) : NULL;
    if (start)
        return expr_read_vector(read->buffer, start, vectorizer->lanes,
                                read->buffer->storage == STORAGE_REGISTERS ? all_lanes(vectorizer)
                                                                           : vectorizer->active);
    if (!works_on_vectors(vectorizer, expr))
        return vector_node(vectorizer, EXPR_PER_LANE, expr->type,
                           (const Expr *[]){expr, vectorizer->lane, vectorizer->active}, 3);
    const Expr *args[3] = {0};
    for (int i = 0; i < expr->count; i++) {
        bool is_uniform_choice = i == 0 && is_choice(expr) && !expr_uses(expr->args[0], vectorizer->lane);
        args[i] = is_uniform_choice ? expr->args[i] : vector_of(vectorizer, expr->args[i]);
    }
    Expr pattern = {.kind = expr->kind, .type = expr->type, .lanes = vectorizer->lanes, .value = expr->value};
    return expr_intern(expr->pool, pattern, args, expr->count);
}

static const Expr *vector_of(Vectorizer *vectorizer, const Expr *expr)
{
    const Expr *vector = expr_map_get(&vectorizer->done, expr);
    if (!vector) {
        vector = make_vector(vectorizer, expr);
        expr_map_put(&vectorizer->done, expr, vector);
    }
    return vector;
}

static const Expr *active_mask(Vectorizer *vectorizer)
{
    const Expr *args[] = {expr_cast(DTYPE_F32, vectorizer->lane), vectorizer->lane, all_lanes(vectorizer)};
    const Expr *pair[] = {vector_node(vectorizer, EXPR_PER_LANE, DTYPE_F32, args, 3),
                          vector_of(vectorizer, expr_cast(DTYPE_F32, vectorizer->active))};
    return vector_node(vectorizer, EXPR_LESS, DTYPE_BOOL, pair, 2);
}

static const Stmt *store_contiguous(Vectorizer *vectorizer, const Stmt *store, const Expr *start,
                                    const Expr *scalar)
{
    const Expr *value = vector_of(vectorizer, scalar), *whole = all_lanes(vectorizer);
    if (store->buffer->storage != STORAGE_REGISTERS)
        return stmt_store(store->buffer, start, value, vectorizer->active);
    /* Idle lanes start at the identity with the others, and then keep it. */
    if (store->buffer->lanes_combine && vectorizer->active != whole && store->value->kind != EXPR_CONSTANT) {
        const Expr *args[] = {active_mask(vectorizer), value,
                              expr_read_vector(store->buffer, start, vectorizer->lanes, whole)};
        value = vector_node(vectorizer, EXPR_BLEND, value->type, args, 3);
    }
    return stmt_store(store->buffer, start, value, whole);
}

/* Computes the vector, and then stores its lanes one at a time. */
static const Stmt *store_scattered(Vectorizer *vectorizer, const Stmt *store, const Expr *value)
{
    Arena *arena = expr_arena(value);
    Buffer *lanes = NEW(arena, Buffer);
    *lanes = (Buffer){.name = "lanes",
                      .storage = STORAGE_REGISTERS,
                      .type = value->type,
                      .count = all_lanes(vectorizer),
                      .lanes = vectorizer->lanes};
    const Stmt *compute =
        stmt_store(lanes, expr_index(value->pool, 0), vector_of(vectorizer, value), lanes->count);
    const Stmt *each = stmt_store(store->buffer, store->index,
                                  expr_cast(store->buffer->type, expr_read(lanes, vectorizer->lane)), NULL);
    return stmt_allocate(
        lanes,
        STMT_SEQUENCE(arena, compute, stmt_for(LOOP_LANES, vectorizer->lane, vectorizer->active, each)));
}

/* Integers that are found lane by lane are best stored so too, and not widened and narrowed on the way. */
static bool is_worth_integers(Vectorizer *vectorizer, const Expr *value)
{
    return vector_of(vectorizer, value)->kind != EXPR_PER_LANE;
}

static const Stmt *vectorize_body(Vectorizer vectorizer, const Stmt *body)
{
    if (body->kind == STMT_IF && !body->otherwise) {
        const Expr *limit = turns_allowed(body->value, vectorizer.lane);
        if (!expr_uses(body->value, vectorizer.lane))
            return stmt_if(body->value, vectorize_body(vectorizer, body->body), NULL);
        if (limit) {
            vectorizer.active = expr_min(vectorizer.active, limit);
            return stmt_if(expr_less(expr_index(limit->pool, 0), limit),
                           vectorize_body(vectorizer, body->body), NULL);
        }
    } else if (body->kind == STMT_STORE) {
        const Expr *start = contiguous_start(&vectorizer, body->buffer, body->index), *value = body->value;
        if (value->kind == EXPR_CAST && !vectors_hold(value->type) && vectors_hold(value->args[0]->type))
            value = value->args[0];
        bool is_in_memory = body->buffer->storage != STORAGE_REGISTERS;
        bool is_vector = vectors_hold(value->type) &&
                         (value->type == DTYPE_F32 || !is_in_memory || is_worth_integers(&vectorizer, value));
        if (start && is_vector && value->type == dtype_widened(body->buffer->type))
            return store_contiguous(&vectorizer, body, start, value);
        bool is_plain_copy = value->kind == EXPR_READ && value->buffer->storage != STORAGE_REGISTERS;
        if (is_vector && !is_plain_copy && is_in_memory)
            return store_scattered(&vectorizer, body, value);
    }
    return stmt_for(LOOP_LANES, vectorizer.lane, vectorizer.active, body);
}

static const Stmt *vectorize(const Stmt *stmt, void *lanes)
{
    if (stmt->kind != STMT_FOR || stmt->mode != LOOP_VECTOR)
        return stmt_map(stmt, vectorize, lanes);
    Vectorizer vectorizer = {.lane = stmt->var,
                             .active = stmt->value,
                             .lanes = *(int *)lanes,
                             .done.arena = expr_arena(stmt->var)};
    return vectorize_body(vectorizer, stmt->body);
}

const Stmt *vectorize_loops(const Stmt *body, int lanes)
{
    return body ? vectorize(body, &lanes) : NULL;
}
