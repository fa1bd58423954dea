#include "compiler/graph/walk.h"

#include <string.h>

typedef struct ExprMapEntry {
    const Expr *key;
    const void *value;
} ExprMapEntry;

static ExprMapEntry *find_entry(const ExprMap *map, const Expr *key)
{
    for (unsigned hash = (unsigned)key->id * 2654435761U >> 8;; hash++) {
        ExprMapEntry *entry = &map->entries[hash & (unsigned)(map->capacity - 1)];
        if (!entry->key || entry->key == key)
            return entry;
    }
}

const void *expr_map_get(const ExprMap *map, const Expr *key)
{
    return map->capacity ? find_entry(map, key)->value : NULL;
}

static void grow(ExprMap *map)
{
    ExprMap old = *map;
    map->capacity = old.capacity ? old.capacity * 4 : 32;
    map->entries = NEW_ARRAY(map->arena, ExprMapEntry, map->capacity);
    for (int i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *find_entry(map, old.entries[i].key) = old.entries[i];
}

void expr_map_put(ExprMap *map, const Expr *key, const void *value)
{
    if (map->count * 2 >= map->capacity)
        grow(map);
    ExprMapEntry *entry = find_entry(map, key);
    map->count += !entry->key;
    *entry = (ExprMapEntry){key, value};
}

const Expr *rewrite_apply(Rewrite *walk, const Expr *expr)
{
    const Expr *result = expr_map_get(&walk->done, expr);
    if (result)
        return result;
    const Expr **args = NEW_ARRAY(walk->done.arena, const Expr *, expr->count);
    bool changed = false;
    for (int i = 0; i < expr->count; i++) {
        bool is_bound_here = expr->kind == EXPR_REDUCE && i > 0;
        args[i] = is_bound_here ? expr->args[i] : rewrite_apply(walk, expr->args[i]);
        changed |= args[i] != expr->args[i];
    }
    result = changed ? expr_rebuild(expr, args) : expr;
    if (walk->rewriter)
        result = walk->rewriter(result, walk->context);
    expr_map_put(&walk->done, expr, result);
    return result;
}

const Expr *expr_rewrite(const Expr *expr, ExprRewriter *rewriter, void *context)
{
    Arena scratch = {0};
    const Expr *result = rewrite_apply(&(Rewrite){{.arena = &scratch}, rewriter, context}, expr);
    arena_free(&scratch);
    return result;
}

Rewrite rewrite_substituting(Arena *arena, const Expr *const *from, const Expr *const *to, int count)
{
    Rewrite walk = {.done = {.arena = arena}};
    for (int i = 0; i < count; i++)
        expr_map_put(&walk.done, from[i], to[i]);
    return walk;
}

const Expr *expr_substitute(const Expr *expr, const Expr *const *from, const Expr *const *to, int count)
{
    Arena scratch = {0};
    Rewrite walk = rewrite_substituting(&scratch, from, to, count);
    const Expr *result = rewrite_apply(&walk, expr);
    arena_free(&scratch);
    return result;
}

const Expr *expr_replace(const Expr *expr, const Expr *from, const Expr *to)
{
    return expr_substitute(expr, &from, &to, 1);
}

void expr_collect(ExprMap *seen, const Expr *expr, Arena *arena, Exprs *nodes)
{
    if (expr_map_get(seen, expr))
        return;
    expr_map_put(seen, expr, expr);
    for (int i = 0; i < expr->count; i++)
        expr_collect(seen, expr->args[i], arena, nodes);
    LIST_PUSH(arena, *nodes, expr);
}

Exprs expr_nodes(const Expr *expr)
{
    Arena scratch = {0};
    Exprs nodes = {0};
    expr_collect(&(ExprMap){.arena = &scratch}, expr, expr_arena(expr), &nodes);
    arena_free(&scratch);
    return nodes;
}

int expr_count_nodes(const Expr *expr)
{
    Arena scratch = {0};
    Exprs nodes = {0};
    expr_collect(&(ExprMap){.arena = &scratch}, expr, &scratch, &nodes);
    arena_free(&scratch);
    return nodes.count;
}

Exprs expr_find(const Expr *expr, ExprKind kind)
{
    Arena scratch = {0};
    Exprs nodes = {0}, found = {0};
    expr_collect(&(ExprMap){.arena = &scratch}, expr, &scratch, &nodes);
    FOR_EACH (node, nodes)
        if ((*node)->kind == kind)
            LIST_PUSH(expr_arena(expr), found, *node);
    arena_free(&scratch);
    return found;
}

/* A node is younger than all of its parts, which cuts most of the search short. Shallow nodes are cheaper to
 * search again than to remember. */
static bool uses(ExprMap *seen, const Expr *expr, const Expr *part)
{
    enum { SHALLOW = 6 };
    if (expr->id <= part->id || (part->has_vars && !expr->has_vars))
        return expr == part;
    if (expr->depth > SHALLOW) {
        if (expr_map_get(seen, expr))
            return false;
        expr_map_put(seen, expr, expr);
    }
    for (int i = 0; i < expr->count; i++)
        if (uses(seen, expr->args[i], part))
            return true;
    return false;
}

bool expr_uses(const Expr *expr, const Expr *part)
{
    Arena scratch = {0};
    bool found = uses(&(ExprMap){.arena = &scratch}, expr, part);
    arena_free(&scratch);
    return found;
}

int expr_position(const Expr *const *items, int count, const Expr *expr)
{
    for (int i = 0; i < count; i++)
        if (items[i] == expr)
            return i;
    return -1;
}
