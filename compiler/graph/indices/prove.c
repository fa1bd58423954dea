/* Proofs about indices. Every goal is brought to the form `index >= 0`, and then weakened step by step until
 * it is plainly true or the steps run out. */
#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/indices/polynomial.h"
#include "compiler/graph/intern.h"

enum { MOST_STEPS = 4, MOST_FACTS_USED = 3, MOST_GOALS = 400 };

typedef struct {
    Exprs slacks; /* indices known to be at least 0 */
    int goals;    /* tried so far */
} Prover;

static bool prove_slack(Prover *prover, const Expr *goal, int steps, int facts_left);

/* Measures each atom from its least value. If no coefficient is then negative, neither is the sum. */
static bool is_plainly_positive(const Polynomial *goal)
{
    Polynomial sum, product, next;
    polynomial_clear(&sum, goal->pool);
    for (int t = 0; t < goal->count; t++) {
        const Term *term = &goal->terms[t];
        polynomial_clear(&product, goal->pool);
        polynomial_add_term(&product, &(Term){.coefficient = term->coefficient});
        for (int i = 0; i < term->degree; i++) {
            if (term->atoms[i]->range.low == INT64_MIN)
                return false;
            polynomial_clear(&next, goal->pool);
            polynomial_add_product(&next, &product, &(Term){1, 1, {term->atoms[i]}});
            polynomial_add_product(&next, &product, &(Term){.coefficient = term->atoms[i]->range.low});
            product = next;
        }
        polynomial_add_product(&sum, &product, &(Term){.coefficient = 1});
    }
    for (int t = 0; t < sum.count; t++)
        if (sum.terms[t].coefficient < 0)
            return false;
    return !sum.overflowed;
}

/* Replaces one quotient, minimum or maximum in the goal by what is known of it. */
static bool prove_by_opening(Prover *prover, const Expr *goal, const Term *term, int place, int steps,
                             int facts_left)
{
    const Expr *atom = term->atoms[place];
    Term others = term_without(term, place);
    const Expr *factor = term_expr(goal->pool, &others);
    bool rises = factor->range.low >= 0;
    if (!atom->count || !(rises || factor->range.high <= 0))
        return false;
    const Expr *a = atom->args[0], *b = atom->args[1], *rest = expr_sub(goal, term_expr(goal->pool, term));
    if (atom->kind == EXPR_DIV && b->range.low > 0 && !b->has_vars) {
        const Expr *spare = expr_add_by(b, -1), *multiple = rises ? expr_sub(a, spare) : a;
        const Expr *scaled = expr_add(expr_add(expr_mul(rest, b), expr_mul(factor, multiple)), spare);
        return prove_slack(prover, scaled, steps, facts_left);
    }
    if (atom->kind == EXPR_MOD && b->range.low > 0 && !rises)
        return prove_slack(prover, expr_add(rest, expr_mul(factor, expr_add_by(b, -1))), steps, facts_left);
    if (atom->kind != EXPR_MIN && atom->kind != EXPR_MAX)
        return false;
    bool needs_both = rises == (atom->kind == EXPR_MIN);
    bool first = prove_slack(prover, expr_add(rest, expr_mul(factor, a)), steps, facts_left);
    return first != needs_both ? first
                               : prove_slack(prover, expr_add(rest, expr_mul(factor, b)), steps, facts_left);
}

/* Subtracts the multiple of a fact that cancels one of the goal's terms. */
static bool prove_by_fact(Prover *prover, const Expr *goal, const Polynomial *terms, const Expr *fact,
                          int steps, int facts_left)
{
    Polynomial known;
    polynomial_of(&known, fact);
    for (int t = 0; t < terms->count && terms->terms[t].degree; t++) {
        int64_t ours = terms->terms[t].coefficient, theirs = polynomial_coefficient(&known, &terms->terms[t]);
        if (!theirs || (ours < 0) != (theirs < 0) || ours == INT64_MIN || theirs == INT64_MIN)
            continue;
        int64_t sign = ours < 0 ? -1 : 1;
        const Expr *scaled = expr_add_by(expr_mul_by(goal, theirs * sign), theirs * sign - 1);
        return prove_slack(prover, expr_sub(scaled, expr_mul_by(fact, ours * sign)), steps, facts_left - 1);
    }
    return false;
}

static bool prove_slack(Prover *prover, const Expr *goal, int steps, int facts_left)
{
    if (!goal || !goal->is_index || goal->range.high < 0)
        return false;
    if (goal->range.low >= 0)
        return true;
    Polynomial terms;
    polynomial_of(&terms, goal);
    if (is_plainly_positive(&terms))
        return true;
    if (steps == 0 || ++prover->goals > MOST_GOALS)
        return false;
    bool varies = goal->has_vars || !goal->is_total;
    if (varies && prove_slack(prover, bounds_least(goal), steps, facts_left))
        return true;
    for (int f = 0; f < prover->slacks.count && facts_left; f++)
        if (prove_by_fact(prover, goal, &terms, prover->slacks.items[f], steps, facts_left))
            return true;
    for (int t = 0; t < terms.count; t++)
        for (int i = 0; i < terms.terms[t].degree; i++)
            if (prove_by_opening(prover, goal, &terms.terms[t], i, steps - 1, facts_left))
                return true;
    return false;
}

/* The simplifier asks the same questions each time it rebuilds a quotient, and a failed search is long. */
static bool prove_without_facts(const Expr *goal)
{
    if (*expr_proof(goal) == PROOF_UNTRIED) {
        bool found = prove_slack(&(Prover){0}, goal, MOST_STEPS, 0);
        *expr_proof(goal) = found ? PROOF_FOUND : PROOF_NOT_FOUND;
    }
    return *expr_proof(goal) == PROOF_FOUND;
}

static bool prove_ordered(Prover *prover, const Expr *a, const Expr *b, int64_t gap)
{
    if (!a->is_index || !b->is_index)
        return false;
    const Expr *goal = expr_add_by(expr_sub(b, a), -gap);
    if (!prover->slacks.count)
        return prove_without_facts(goal);
    prover->goals = 0;
    return prove_slack(prover, goal, MOST_STEPS, MOST_FACTS_USED);
}

bool bounds_ordered(const Expr *a, const Expr *b, int64_t gap)
{
    return prove_ordered(&(Prover){0}, a, b, gap);
}

const Expr *bounds_slack(const Expr *condition)
{
    if ((condition->kind != EXPR_LESS && condition->kind != EXPR_LESS_EQUAL) || !condition->args[0]->is_index)
        return NULL;
    const Expr *slack =
        expr_add_by(expr_sub(condition->args[1], condition->args[0]), -(condition->kind == EXPR_LESS));
    return slack->is_index ? slack : NULL;
}

static void learn(Prover *prover, const Expr *fact)
{
    const Expr *slack = bounds_slack(fact), *denied = fact->kind == EXPR_NOT ? fact->args[0] : NULL;
    if (slack) {
        LIST_PUSH(expr_arena(fact), prover->slacks, slack);
    } else if (fact->kind == EXPR_AND) {
        learn(prover, fact->args[0]);
        learn(prover, fact->args[1]);
    } else if (fact->kind == EXPR_EQUAL && fact->args[0]->is_index) {
        learn(prover, expr_less_equal(fact->args[0], fact->args[1]));
        learn(prover, expr_less_equal(fact->args[1], fact->args[0]));
    } else if (denied && denied->kind == EXPR_OR) {
        learn(prover, expr_not(denied->args[0]));
        learn(prover, expr_not(denied->args[1]));
    } else if (denied && denied->kind == EXPR_EQUAL) {
        for (int side = 0; side < 2; side++)
            if (prove_ordered(prover, denied->args[side], denied->args[1 - side], 0))
                learn(prover, expr_less(denied->args[side], denied->args[1 - side]));
    }
}

static bool prove_condition(Prover *prover, const Expr *condition)
{
    const Expr *const *args = condition->args;
    switch (condition->kind) {
    case EXPR_CONSTANT: return condition->value.integer;
    case EXPR_AND: return prove_condition(prover, args[0]) && prove_condition(prover, args[1]);
    case EXPR_OR: return prove_condition(prover, args[0]) || prove_condition(prover, args[1]);
    case EXPR_LESS: return prove_ordered(prover, args[0], args[1], 1);
    case EXPR_LESS_EQUAL: return prove_ordered(prover, args[0], args[1], 0);
    case EXPR_EQUAL:
        return prove_ordered(prover, args[0], args[1], 0) && prove_ordered(prover, args[1], args[0], 0);
    default: return false;
    }
}

bool bounds_prove(const Expr *condition, const Expr *const *facts, int fact_count)
{
    Prover prover = {0};
    for (int i = 0; i < fact_count; i++) {
        if (facts[i] == condition || expr_is(facts[i], false))
            return true;
        learn(&prover, facts[i]);
    }
    return prove_condition(&prover, condition);
}
