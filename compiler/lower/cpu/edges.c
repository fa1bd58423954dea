/* Splits loops into edges and an interior that tests no bounds. A split's remainder, padding and a
 * concatenation all look the same here: a comparison of indices that a whole tile nearly always passes. */
#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/walk.h"
#include "compiler/lower/lower.h"

/* Each split multiplies the code below it. */
enum { MOST_VERSIONS = 27 };

/* A tile with more is past what registers can hold, and would take minutes to compile with a test at each
 * point. */
enum { MOST_EDGE_STORES = 200 };

typedef struct {
    Arena *arena;
    int versions_left;
} Splitter;

/* What can be settled once a variable is known. */
typedef struct {
    Arena *arena;
    const Expr *var;
    Exprs tile_vars, other_vars; /* bound further in */
    Exprs tile_tests;            /* those that also depend on the tile's variables */
    const Expr *interior;        /* all of those hold throughout the tile */
    const Expr *plain_test;      /* one that depends on nothing further in */
} Tests;

static const Stmt *split(const Stmt *stmt, void *splitter);

static bool uses_any(const Expr *expr, Exprs vars)
{
    FOR_EACH (var, vars)
        if (expr_uses(expr, *var))
            return true;
    return false;
}

static void consider(Tests *tests, const Expr *condition, bool is_select)
{
    if (condition->kind == EXPR_AND) {
        consider(tests, condition->args[0], is_select);
        consider(tests, condition->args[1], is_select);
        return;
    }
    const Expr *slack = bounds_slack(condition);
    if (!slack || !slack->is_total || !expr_uses(slack, tests->var) || uses_any(slack, tests->other_vars))
        return;
    if (!uses_any(slack, tests->tile_vars)) {
        tests->plain_test = is_select && !tests->plain_test ? condition : tests->plain_test;
        return;
    }
    const Expr *worst = bounds_lowest(slack, tests->tile_vars.items, tests->tile_vars.count);
    const Expr *holds = worst ? expr_less_equal(expr_index(slack->pool, 0), worst) : NULL;
    if (holds && !expr_is(holds, false) &&
        expr_position(tests->tile_tests.items, tests->tile_tests.count, condition) < 0) {
        LIST_PUSH(tests->arena, tests->tile_tests, condition);
        tests->interior =
            expr_uses(tests->interior, holds) ? tests->interior : expr_and(tests->interior, holds);
    }
}

static Tests find_tests(Arena *arena, const Expr *var, const Stmt *body)
{
    Tests tests = {.arena = arena, .var = var, .interior = expr_bool(var->pool, true)};
    Stmts inside = stmt_list(arena, body);
    FOR_EACH (item, inside) {
        const Stmt *stmt = *item;
        if (stmt->kind == STMT_FOR && stmt->mode != LOOP_SERIAL)
            LIST_PUSH(arena, tests.tile_vars, stmt->var);
        else if (stmt->var)
            LIST_PUSH(arena, tests.other_vars, stmt->var);
    }
    FOR_EACH (item, inside)
        if ((*item)->kind == STMT_IF)
            consider(&tests, (*item)->value, false);
    Exprs nodes = stmt_exprs(arena, body);
    FOR_EACH (node, nodes)
        if ((*node)->kind == EXPR_SELECT)
            consider(&tests, (*node)->args[0], true);
    return tests;
}

/* If only the variable's first and last values are edges, says which. Those then get versions with constants.
 */
static bool find_constant_edges(const Tests *tests, bool *out_first, bool *out_last)
{
    const Expr *var = tests->var, *zero = expr_index(var->pool, 0), *last = expr_add_by(var->extent, -1);
    if (last->kind != EXPR_CONSTANT)
        return false;
    *out_first = !expr_is(expr_replace(tests->interior, var, zero), true);
    *out_last = !expr_is(expr_replace(tests->interior, var, last), true);
    int64_t between = last->value.integer + 1 - *out_first - *out_last;
    const Expr *middle = expr_add_by(expr_var("", expr_index(var->pool, between)), *out_first);
    return between <= 0 || expr_is(expr_replace(tests->interior, var, middle), true);
}

static double unrolled_stores(const Stmt *stmt)
{
    if (!stmt)
        return 0;
    double count =
        (stmt->kind == STMT_STORE) + unrolled_stores(stmt->body) + unrolled_stores(stmt->otherwise);
    FOR_EACH (child, stmt->children)
        count += unrolled_stores(*child);
    return stmt->kind == STMT_FOR && stmt->mode == LOOP_UNROLLED ? count * (double)stmt->value->value.integer
                                                                 : count;
}

static const Stmt *keep_rolled(const Stmt *stmt, void *unused)
{
    if (stmt->kind == STMT_FOR && stmt->mode == LOOP_UNROLLED)
        return stmt_for(LOOP_SERIAL, stmt->var, stmt->value, keep_rolled(stmt->body, unused));
    return stmt_map(stmt, keep_rolled, unused);
}

static const Stmt *split_tiles(Splitter splitter, const Tests *tests, const Stmt *body)
{
    const Expr *var = tests->var, **passed = NEW_ARRAY(splitter.arena, const Expr *, tests->tile_tests.count);
    for (int i = 0; i < tests->tile_tests.count; i++)
        passed[i] = expr_bool(var->pool, true);
    const Stmt *interior = stmt_substitute(body, tests->tile_tests.items, passed, tests->tile_tests.count);
    bool is_edge[2] = {false, false};
    if (!find_constant_edges(tests, &is_edge[0], &is_edge[1])) {
        splitter.versions_left /= 2;
        /* An edge that keeps its tests gains little by losing some, and each version costs time to compile.
         */
        bool is_large = unrolled_stores(body) > MOST_EDGE_STORES;
        return stmt_if(tests->interior, split(interior, &splitter),
                       is_large ? keep_rolled(body, NULL) : body);
    }
    splitter.versions_left /= 1 + is_edge[0] + is_edge[1];
    bool has_interior = var->range.high >= is_edge[0] + is_edge[1];
    const Stmt *result = has_interior ? split(interior, &splitter) : NULL;
    for (int end = 1; end >= 0; end--) {
        const Expr *value = expr_index(var->pool, end ? var->range.high : 0);
        if (is_edge[end])
            result =
                stmt_if(expr_equal(var, value), split(stmt_replace(body, var, value), &splitter), result);
    }
    return result;
}

static const Stmt *split_at(Splitter splitter, const Expr *var, const Stmt *body)
{
    if (splitter.versions_left < 2)
        return body;
    Tests tests = find_tests(splitter.arena, var, body);
    if (tests.plain_test) {
        splitter.versions_left = splitter.versions_left * 2 / 3;
        const Stmt *passed = stmt_replace(body, tests.plain_test, expr_bool(var->pool, true));
        const Stmt *failed = stmt_replace(body, tests.plain_test, expr_bool(var->pool, false));
        return stmt_if(tests.plain_test, split_at(splitter, var, passed),
                       split_at((Splitter){splitter.arena, splitter.versions_left / 2}, var, failed));
    }
    return tests.tile_tests.count ? split_tiles(splitter, &tests, body) : split(body, &splitter);
}

static const Stmt *split(const Stmt *stmt, void *splitter)
{
    bool binds = stmt && (stmt->kind == STMT_LET || (stmt->kind == STMT_FOR && stmt->mode != LOOP_UNROLLED &&
                                                     stmt->mode != LOOP_VECTOR && stmt->mode != LOOP_TERMS));
    if (!binds)
        return stmt_map(stmt, split, splitter);
    const Stmt *body = split_at(*(Splitter *)splitter, stmt->var, stmt->body);
    return stmt->kind == STMT_LET ? stmt_let(stmt->var, stmt->value, body)
                                  : stmt_for(stmt->mode, stmt->var, stmt->value, body);
}

const Stmt *split_edges(Arena *arena, const Stmt *body)
{
    return split(body, &(Splitter){arena, MOST_VERSIONS});
}
