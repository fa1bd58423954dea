/* Walks over expressions. Each visits a shared node once. */
#pragma once

#include "compiler/graph/expr.h"

/* A table keyed by expression. Start one as `ExprMap map = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    struct ExprMapEntry *entries;
    int count, capacity;
} ExprMap;

/* NULL if the key is absent. */
const void *expr_map_get(const ExprMap *map, const Expr *key);
void expr_map_put(ExprMap *map, const Expr *key, const void *value);

/* Called on each node once its operands are rewritten. Returns the node, or what replaces it. */
typedef const Expr *ExprRewriter(const Expr *expr, void *context);
const Expr *expr_rewrite(const Expr *expr, ExprRewriter *rewriter, void *context);

/* Replaces each of `from`, which may be any expressions, by its partner in `to`, all at once. */
const Expr *expr_substitute(const Expr *expr, const Expr *const *from, const Expr *const *to, int count);
const Expr *expr_replace(const Expr *expr, const Expr *from, const Expr *to);

/* Either of those, kept so that many expressions can share the work. */
typedef struct {
    ExprMap done;
    ExprRewriter *rewriter;
    void *context;
} Rewrite;

Rewrite rewrite_substituting(Arena *arena, const Expr *const *from, const Expr *const *to, int count);
const Expr *rewrite_apply(Rewrite *walk, const Expr *expr);

/* Appends the nodes that are not yet in `seen`, operands first. */
void expr_collect(ExprMap *seen, const Expr *expr, Arena *arena, Exprs *nodes);

/* Every distinct node, operands first. */
Exprs expr_nodes(const Expr *expr);
int expr_count_nodes(const Expr *expr);
Exprs expr_find(const Expr *expr, ExprKind kind);
bool expr_uses(const Expr *expr, const Expr *part);

/* The place of `expr` among `items`, or -1. */
int expr_position(const Expr *const *items, int count, const Expr *expr);
