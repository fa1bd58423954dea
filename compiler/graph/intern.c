#include "compiler/graph/intern.h"

#include <string.h>

#include "compiler/graph/indices/interval.h"

/* With the hash at hand, neither a collision nor growing has to touch a node. */
typedef struct {
    uint64_t hash;
    const Expr *node;
} PoolSlot;

struct ExprPool {
    Arena *arena;
    PoolSlot *slots; /* open addressing, at most half full */
    size_t capacity, used;
    int ids;
    LIST(Proof) proofs; /* by id */
    ExprMap multiples;
};

ExprPool *expr_pool_new(Arena *arena)
{
    ExprPool *pool = NEW(arena, ExprPool);
    pool->arena = pool->multiples.arena = arena;
    pool->capacity = 1024;
    pool->slots = NEW_ARRAY(arena, PoolSlot, pool->capacity);
    return pool;
}

Arena *expr_arena(const Expr *expr)
{
    return expr->pool->arena;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

static bool matches(const Expr *node, const Expr *pattern, const Expr *const *args, int count)
{
    return node->kind == pattern->kind && node->type == pattern->type && node->lanes == pattern->lanes &&
           node->value.integer == pattern->value.integer && node->combiner == pattern->combiner &&
           node->from_end == pattern->from_end && node->stage == pattern->stage &&
           node->buffer == pattern->buffer && node->count == count &&
           (!count || memcmp(node->args, args, sizeof(const Expr *) * (size_t)count) == 0);
}

static uint64_t hash_node(const Expr *pattern, const Expr *const *args, int count)
{
    uint64_t hash = mix(mix(pattern->kind * 64U + pattern->type, (uint64_t)pattern->value.integer),
                        (uintptr_t)pattern->stage ^ (uintptr_t)pattern->buffer);
    for (int i = 0; i < count; i++)
        hash = mix(hash, (uint64_t)args[i]->id);
    return hash;
}

/* The slot that holds such a node, or else the empty one where it belongs. A NULL pattern matches none. */
static PoolSlot *find_slot(ExprPool *pool, uint64_t hash, const Expr *pattern, const Expr *const *args,
                           int count)
{
    for (uint64_t place = hash;; place++) {
        PoolSlot *slot = &pool->slots[place & (pool->capacity - 1)];
        if (!slot->node || (slot->hash == hash && pattern && matches(slot->node, pattern, args, count)))
            return slot;
    }
}

static void grow(ExprPool *pool)
{
    const PoolSlot *old = pool->slots;
    size_t old_capacity = pool->capacity;
    pool->capacity *= 2;
    pool->slots = NEW_ARRAY(pool->arena, PoolSlot, pool->capacity);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].node)
            *find_slot(pool, old[i].hash, NULL, NULL, 0) = old[i];
}

static void derive_properties(Expr *node)
{
    bool is_access = node->kind == EXPR_LOAD || node->kind == EXPR_READ;
    node->is_total = is_access ? node->is_total : node->kind != EXPR_CHECKED;
    node->has_loads = is_access;
    node->has_reduce = node->kind == EXPR_REDUCE;
    node->has_vars = false;
    node->depth = node->divisions = 0;
    node->tree_size = 1;
    for (int i = 0; i < node->count; i++) {
        const Expr *arg = node->args[i];
        node->is_total &= arg->is_total;
        node->tree_size += arg->tree_size;
        node->has_vars |= arg->has_vars;
        node->has_loads |= arg->has_loads;
        node->has_reduce |= arg->has_reduce;
        node->depth = arg->depth >= node->depth ? arg->depth + 1 : node->depth;
        node->divisions = arg->divisions > node->divisions ? arg->divisions : node->divisions;
    }
    node->divisions += node->is_index && (node->kind == EXPR_DIV || node->kind == EXPR_MOD);
    node->range = interval_of(node);
}

const Expr *expr_intern(ExprPool *pool, Expr pattern, const Expr *const *args, int count)
{
    for (int i = 0; i < count && !pattern.lanes; i++)
        pattern.lanes = args[i]->lanes > 1 ? args[i]->lanes : 0;
    pattern.lanes = pattern.lanes ? pattern.lanes : 1;
    uint64_t hash = hash_node(&pattern, args, count);
    PoolSlot *slot = find_slot(pool, hash, &pattern, args, count);
    if (slot->node)
        return slot->node;
    Expr *node = arena_alloc(pool->arena, sizeof *node + sizeof(const Expr *) * (size_t)count);
    *node = pattern;
    node->pool = pool;
    node->id = pool->ids++;
    node->count = count;
    for (int i = 0; i < count; i++)
        node->args[i] = args[i];
    derive_properties(node);
    *slot = (PoolSlot){hash, node};
    if (++pool->used * 2 > pool->capacity)
        grow(pool);
    return node;
}

const Expr *expr_intern_pair(ExprKind kind, DType type, bool is_index, const Expr *a, const Expr *b)
{
    Expr pattern = {.kind = kind, .type = type, .is_index = is_index};
    return expr_intern(a->pool, pattern, (const Expr *[]){a, b}, 2);
}

Expr *expr_fresh(ExprPool *pool, ExprKind kind)
{
    Expr *node = NEW(pool->arena, Expr);
    *node = (Expr){.kind = kind,
                   .type = DTYPE_I64,
                   .lanes = 1,
                   .tree_size = 1,
                   .id = pool->ids++,
                   .pool = pool,
                   .is_index = true,
                   .is_total = true};
    return node;
}

Proof *expr_proof(const Expr *index)
{
    ExprPool *pool = index->pool;
    while (pool->proofs.count <= index->id)
        LIST_PUSH(pool->arena, pool->proofs, PROOF_UNTRIED);
    return &pool->proofs.items[index->id];
}

ExprMap *expr_pool_multiples(ExprPool *pool)
{
    return &pool->multiples;
}
