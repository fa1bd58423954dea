/* Simplification, intervals, bounds and proofs, against direct evaluation of random formulas. */
#include "tests/unit/compiler/checks.h"

#include <inttypes.h>

#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/print.h"
#include "compiler/graph/scalar.h"
#include "compiler/graph/walk.h"
#include "tests/unit/compiler/random.h"

enum { DIMS = 2, VARS = 3, LEAVES = DIMS + VARS, POINTS = 60, MOST_FACTS = 2, USUAL_CASES = 6000 };

/* An expression as it was written, beside what the constructors made of it. */
typedef struct Formula {
    ExprKind kind;
    const struct Formula *a, *b;
    const Expr *built;
} Formula;

typedef struct {
    int64_t seed;
    Arena arena;
    Random random;
    ExprPool *pool;
    const Expr *leaves[LEAVES]; /* dimensions, then variables */
    int64_t values[LEAVES];
} World;

static const Formula *formula_of(World *world, Formula formula)
{
    return arena_copy(&world->arena, &formula, sizeof formula);
}

static const Formula *leaf(World *world, const Expr *expr)
{
    return formula_of(world, (Formula){.kind = expr->kind, .built = expr});
}

static const Formula *apply(World *world, ExprKind kind, const Formula *a, const Formula *b)
{
    const Expr *built = b ? expr_binary(kind, a->built, b->built) : expr_unary(kind, a->built);
    return formula_of(world, (Formula){kind, a, b, built});
}

/* Mostly what divisors and strides are in practice. */
static const Formula *random_factor(World *world)
{
    static const int numbers[] = {1, 2, 2, 3, 4, 4, 6, 8, 12, 16, 0, -1, -2, -3};
    if (random_percent(&world->random, 30))
        return leaf(world, world->leaves[random_below(&world->random, DIMS)]);
    return leaf(world, expr_index(world->pool, RANDOM_PICK(&world->random, numbers)));
}

static const Formula *random_index(World *world, int depth)
{
    static const ExprKind kinds[] = {EXPR_ADD, EXPR_ADD, EXPR_ADD, EXPR_SUB, EXPR_SUB, EXPR_MUL, EXPR_MUL,
                                     EXPR_DIV, EXPR_DIV, EXPR_MOD, EXPR_MOD, EXPR_MIN, EXPR_MAX};
    Random *random = &world->random;
    if (depth == 0 || random_percent(random, 15))
        return random_percent(random, 70) ? leaf(world, RANDOM_PICK(random, world->leaves))
                                          : random_factor(world);
    const Formula *a = random_index(world, depth - 1);
    if (random_percent(random, 5))
        return apply(world, random_percent(random, 50) ? EXPR_NEG : EXPR_ABS, a, NULL);
    if (random_percent(random, 10)) { /* taken apart and put together, as by a reshape, or nearly so */
        const Formula *by = random_factor(world),
                      *stride = random_percent(random, 70) ? by : random_factor(world);
        return apply(world, EXPR_ADD, apply(world, EXPR_MUL, apply(world, EXPR_DIV, a, by), stride),
                     apply(world, EXPR_MOD, a, by));
    }
    ExprKind kind = RANDOM_PICK(random, kinds);
    bool scales = (kind == EXPR_MUL || kind == EXPR_DIV || kind == EXPR_MOD) && random_percent(random, 85);
    return apply(world, kind, a, scales ? random_factor(world) : random_index(world, depth - 1));
}

static const Formula *random_condition(World *world, int depth)
{
    static const ExprKind comparisons[] = {EXPR_LESS, EXPR_LESS, EXPR_LESS_EQUAL, EXPR_LESS_EQUAL,
                                           EXPR_EQUAL};
    static const ExprKind connectives[] = {EXPR_AND, EXPR_OR, EXPR_NOT};
    Random *random = &world->random;
    if (depth > 0 && random_percent(random, 30)) {
        ExprKind kind = RANDOM_PICK(random, connectives);
        const Formula *a = random_condition(world, depth - 1);
        return apply(world, kind, a, kind == EXPR_NOT ? NULL : random_condition(world, depth - 1));
    }
    const Formula *a = random_index(world, 2), *b = random_index(world, 1);
    return random_percent(random, 50) ? apply(world, RANDOM_PICK(random, comparisons), a, b)
                                      : apply(world, RANDOM_PICK(random, comparisons), b, a);
}

static void world_start(World *world, int64_t seed)
{
    *world = (World){.seed = seed, .random = {(uint64_t)seed}};
    world->pool = expr_pool_new(&world->arena);
    const Expr *n = world->leaves[0] = expr_dim(world->pool, "n", 5, 2);
    const Expr *m = world->leaves[1] = expr_dim(world->pool, "m", 7, 2);
    for (int i = DIMS; i < LEAVES; i++) {
        const Expr *number = expr_index(world->pool, random_between(&world->random, 1, 17));
        const Expr *extents[] = {
            n, m, number, number, expr_mul(n, m), expr_ceil_div_by(n, 4), expr_sub(n, m)};
        world->leaves[i] =
            expr_var((const char *[]){"i", "j", "k"}[i - DIMS], RANDOM_PICK(&world->random, extents));
    }
}

static int64_t operate(ExprKind kind, int64_t a, int64_t b)
{
    return scalar_apply(kind, DTYPE_I64, (Scalar){.integer = a}, (Scalar){.integer = b}).integer;
}

static int64_t evaluate(const World *world, const Expr *expr)
{
    if (expr->kind == EXPR_CONSTANT)
        return expr->value.integer;
    if (expr->count == 0)
        return world->values[expr_position(world->leaves, LEAVES, expr)];
    return operate(expr->kind, evaluate(world, expr->args[0]),
                   expr->count > 1 ? evaluate(world, expr->args[1]) : 0);
}

static int64_t evaluate_as_written(const World *world, const Formula *formula)
{
    if (!formula->a)
        return evaluate(world, formula->built);
    return operate(formula->kind, evaluate_as_written(world, formula->a),
                   formula->b ? evaluate_as_written(world, formula->b) : 0);
}

/* Favours the ends of each range. Returns false if a range is empty. */
static bool choose_point(World *world)
{
    for (int i = 0; i < DIMS; i++)
        world->values[i] = random_between(&world->random, 2, random_percent(&world->random, 50) ? 3 : 20);
    for (int i = DIMS; i < LEAVES; i++) {
        int extent = (int)evaluate(world, world->leaves[i]->extent);
        if (extent <= 0)
            return false;
        int choices[] = {0, extent - 1, random_below(&world->random, extent)};
        world->values[i] = RANDOM_PICK(&world->random, choices);
    }
    return true;
}

static const char *formula_string(World *world, const Formula *formula)
{
    if (!formula->a)
        return expr_string(formula->built);
    return arena_format(&world->arena, "(%s %s %s)", expr_spelling(formula->kind),
                        formula_string(world, formula->a),
                        formula->b ? formula_string(world, formula->b) : "");
}

static void check(World *world, bool holds, const char *claim, const Formula *formula)
{
    if (holds)
        return;
    for (int i = 0; i < LEAVES; i++)
        print_error("%s = %" PRId64 "%s%s\n", world->leaves[i]->name, world->values[i],
                    i < DIMS ? "" : " below ", i < DIMS ? "" : expr_string(world->leaves[i]->extent));
    fail_msg("PROPERTY_SEED=%" PRId64 ": wrong %s of %s, built as %s", world->seed, claim,
             formula_string(world, formula), expr_string(formula->built));
}

static bool is_between(const World *world, const Expr *low, int64_t value, const Expr *high)
{
    return (!low || evaluate(world, low) <= value) && (!high || value <= evaluate(world, high));
}

TEST(indices_keep_their_values_and_bounds)
{
    Seeds seeds = seeds_from_environment(USUAL_CASES);
    for (int64_t seed = seeds.first; seed < seeds.end; seed++) {
        World world;
        world_start(&world, seed);
        const Formula *formula = random_index(&world, 4);
        const Expr *index = formula->built, *const *vars = world.leaves + DIMS;
        const Expr *least = bounds_least(index), *greatest = bounds_greatest(index);
        const Expr *lowest = bounds_lowest(index, vars, 2), *highest = bounds_highest(index, vars, 2);
        for (int point = 0; point < POINTS; point++) {
            if (!choose_point(&world))
                continue;
            int64_t value = evaluate_as_written(&world, formula);
            check(&world, evaluate(&world, index) == value, "value", formula);
            check(&world, index->range.low <= value && value <= index->range.high, "interval", formula);
            check(&world, is_between(&world, least, value, greatest), "least or greatest", formula);
            check(&world, is_between(&world, lowest, value, highest), "lowest or highest", formula);
        }
        arena_free(&world.arena);
    }
}

/* Returns whether the facts gave a proof that would not be found without them. */
static bool check_proof(World *world)
{
    const Formula *facts[MOST_FACTS], *goal = random_condition(world, 1);
    const Expr *built_facts[MOST_FACTS];
    for (int i = 0; i < MOST_FACTS; i++) {
        facts[i] = random_condition(world, 2);
        built_facts[i] = facts[i]->built;
    }
    bool proved = bounds_prove(goal->built, built_facts, MOST_FACTS);
    for (int point = 0; point < POINTS; point++) {
        if (!choose_point(world))
            continue;
        bool holds = evaluate_as_written(world, goal), applies = true;
        for (int i = 0; i < MOST_FACTS; i++)
            applies &= evaluate_as_written(world, facts[i]);
        check(world, evaluate(world, goal->built) == holds, "truth", goal);
        if (proved && applies && !holds)
            print_error("given %s\nand %s\n", expr_string(built_facts[0]), expr_string(built_facts[1]));
        check(world, !proved || !applies || holds, "proof", goal);
    }
    return proved && !bounds_prove(goal->built, NULL, 0);
}

TEST(what_is_proved_is_true)
{
    Seeds seeds = seeds_from_environment(USUAL_CASES);
    int64_t proofs = 0;
    for (int64_t seed = seeds.first; seed < seeds.end; seed++) {
        World world;
        world_start(&world, seed);
        proofs += check_proof(&world);
        arena_free(&world.arena);
    }
    assert_true(proofs >= (seeds.end - seeds.first) / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(indices_keep_their_values_and_bounds),
        cmocka_unit_test(what_is_proved_is_true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
