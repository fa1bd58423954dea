#include "compiler/graph/indices/counterexample.h"

#include "compiler/graph/graph.h"
#include "compiler/graph/scalar.h"
#include "compiler/graph/walk.h"

enum { MOST_POINTS = 1024 }; /* in one sweep */

typedef struct {
    bool is_known;
    Scalar scalar;
} Value;

typedef struct {
    const Expr *claim;
    Exprs facts;
    Exprs nodes;    /* of both, operands first */
    ExprMap values; /* a Value for each node */
    int64_t *extents;
    Counterexample point;
} Search;

static Value *value_of(const Search *search, const Expr *node)
{
    return (Value *)expr_map_get(&search->values, node);
}

static bool is_known_as(Value value, bool truth)
{
    return value.is_known && value.scalar.integer == truth;
}

static Value evaluate_operator(const Search *search, const Expr *node)
{
    Value a = *value_of(search, node->args[0]), b = *value_of(search, node->args[node->count - 1]);
    bool decisive = node->kind == EXPR_OR;
    if ((node->kind == EXPR_AND || node->kind == EXPR_OR) &&
        (is_known_as(a, decisive) || is_known_as(b, decisive)))
        return (Value){true, {.integer = decisive}};
    if (!a.is_known || !b.is_known)
        return (Value){0};
    return (Value){true, scalar_apply(node->kind, node->args[0]->type, a.scalar, b.scalar)};
}

static Value evaluate(const Search *search, const Expr *node)
{
    Value first = node->count ? *value_of(search, node->args[0]) : (Value){0};
    switch (node->kind) {
    case EXPR_CONSTANT:
    case EXPR_DIM: return (Value){true, node->value};
    case EXPR_VAR: {
        int place = expr_position(search->point.vars.items, search->point.vars.count, node);
        return place < 0 ? (Value){0} : (Value){true, {.integer = search->point.values[place]}};
    }
    case EXPR_CAST:
        return (Value){first.is_known, scalar_cast(node->type, node->args[0]->type, first.scalar)};
    case EXPR_SELECT:
    case EXPR_BLEND:
        return first.is_known ? *value_of(search, node->args[first.scalar.integer ? 1 : 2]) : first;
    default: return expr_is_operator(node->kind) ? evaluate_operator(search, node) : (Value){0};
    }
}

static bool fails_at_point(const Search *search)
{
    FOR_EACH (node, search->nodes)
        *value_of(search, *node) = evaluate(search, *node);
    FOR_EACH (fact, search->facts)
        if (is_known_as(*value_of(search, *fact), false))
            return false;
    return is_known_as(*value_of(search, search->claim), false);
}

/* Moves to the next point at which each variable is one of the first or last `reach` of its range. */
static bool advance(Search *search, int64_t reach)
{
    for (int i = search->point.vars.count - 1; i >= 0; i--) {
        int64_t *value = &search->point.values[i], far_part = search->extents[i] - reach;
        if (++*value == reach && far_part > reach)
            *value = far_part;
        if (*value < search->extents[i])
            return true;
        *value = 0;
    }
    return false;
}

static bool fails_near_ends(Search *search, int64_t reach)
{
    for (int i = 0; i < search->point.vars.count; i++)
        search->point.values[i] = 0;
    for (int tried = 1; !fails_at_point(search); tried++)
        if (tried == MOST_POINTS || !advance(search, reach))
            return false;
    return true;
}

/* The points come from a fixed sequence, so that a call always has the same fate. */
static bool fails_at_scattered_points(Search *search)
{
    uint64_t state = 0;
    for (int tried = 0; tried < MOST_POINTS; tried++) {
        for (int i = 0; i < search->point.vars.count; i++) {
            state = state * UINT64_C(6364136223846793005) + 1;
            search->point.values[i] = (int64_t)((state ^ state >> 32) % (uint64_t)search->extents[i]);
        }
        if (fails_at_point(search))
            return true;
    }
    return false;
}

static Search search_start(const Expr *claim, Exprs facts, Exprs vars)
{
    Arena *arena = expr_arena(claim);
    Search search = {claim, facts, .values = {.arena = arena}};
    ExprMap seen = {.arena = arena};
    expr_collect(&seen, claim, arena, &search.nodes);
    FOR_EACH (fact, facts)
        expr_collect(&seen, *fact, arena, &search.nodes);
    FOR_EACH (node, search.nodes)
        expr_map_put(&search.values, *node, NEW(arena, Value));
    search.extents = NEW_ARRAY(arena, int64_t, vars.count);
    search.point.values = NEW_ARRAY(arena, int64_t, vars.count);
    FOR_EACH (var, vars) {
        if (value_of(&search, *var)) {
            search.extents[search.point.vars.count] = graph_value((*var)->extent);
            LIST_PUSH(arena, search.point.vars, *var);
        }
    }
    return search;
}

bool counterexample_find(const Expr *claim, Exprs facts, Exprs vars, Counterexample *out_point)
{
    Search search = search_start(claim, facts, vars);
    *out_point = search.point;
    /* The corners settle most claims. The widest sweep covers the whole of a small space. */
    return fails_near_ends(&search, 1) || fails_near_ends(&search, 4) ||
           fails_near_ends(&search, MOST_POINTS / 2) || fails_at_scattered_points(&search);
}
