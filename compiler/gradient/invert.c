#include "compiler/gradient/invert.h"

#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/indices/index.h"
#include "compiler/graph/walk.h"

enum { MOST_STEPS = 64 };

typedef struct {
    Arena *arena;
    Exprs unknowns;
    Exprs equations;  /* indices that must be 0 */
    Exprs conditions; /* what else must hold of a point */
    Adjoint read;
} Solver;

/* ---- Bookkeeping ---- */

static void remove_at(Exprs *list, int place)
{
    for (list->count--; place < list->count; place++)
        list->items[place] = list->items[place + 1];
}

static void require(Solver *solver, const Expr *condition)
{
    if (condition->kind == EXPR_AND) {
        require(solver, condition->args[0]);
        require(solver, condition->args[1]);
    } else if (!expr_is(condition, true)) {
        LIST_PUSH(solver->arena, solver->conditions, condition);
    }
}

static const Expr *add_unknown(Solver *solver, const char *name, const Expr *extent)
{
    const Expr *var = expr_var(name, extent);
    if (!expr_is(extent, 1))
        LIST_PUSH(solver->arena, solver->unknowns, var);
    return var;
}

static void replace_in_read(Solver *solver, const Expr *from, const Expr *to)
{
    solver->read.guard = expr_replace(solver->read.guard, from, to);
    solver->read.value = expr_replace(solver->read.value, from, to);
}

static void replace(Solver *solver, const Expr *from, const Expr *to)
{
    FOR_EACH (equation, solver->equations)
        *equation = expr_replace(*equation, from, to);
    FOR_EACH (condition, solver->conditions)
        *condition = expr_replace(*condition, from, to);
    replace_in_read(solver, from, to);
}

static void assign(Solver *solver, const Expr *var, const Expr *value)
{
    remove_at(&solver->unknowns, expr_position(solver->unknowns.items, solver->unknowns.count, var));
    replace(solver, var, value);
    require(solver, expr_in_range(value, var->extent));
}

static Exprs unknowns_in(const Solver *solver, const Expr *expr)
{
    Exprs used = {0};
    FOR_EACH (var, solver->unknowns)
        if (expr_uses(expr, *var))
            LIST_PUSH(solver->arena, used, *var);
    return used;
}

/* The innermost operation on an unknown that is not a sum or a product, or NULL. */
static const Expr *find_obstacle(const Solver *solver, const Expr *index)
{
    Exprs nodes = expr_nodes(index);
    FOR_EACH (node, nodes)
        if ((*node)->count && (*node)->kind != EXPR_ADD && (*node)->kind != EXPR_MUL &&
            (*node)->kind != EXPR_SUB && unknowns_in(solver, *node).count)
            return *node;
    return NULL;
}

/* ---- Solving ---- */

/* The size by which `var` is multiplied, or NULL if it is not linear or its sign is not known. */
static const Expr *coefficient_of(const Expr *index, const Expr *var)
{
    const Expr *next = expr_var("", expr_index(var->pool, INT32_MAX));
    const Expr *step =
        expr_sub(expr_replace(index, var, expr_add_by(next, 1)), expr_replace(index, var, next));
    return step->is_index && !step->has_vars && (step->range.low > 0 || step->range.high < 0) ? step : NULL;
}

/* An equation as step * var + others = goal, with a positive step and no unknown in the goal. */
typedef struct {
    const Expr *var, *step, *others, *goal;
} Linear;

static bool isolate(const Solver *solver, const Expr *equation, const Expr *var, Linear *out_linear)
{
    const Expr *step = coefficient_of(equation, var), *zero = expr_index(var->pool, 0);
    if (!step)
        return false;
    int sign = step->range.low > 0 ? 1 : -1;
    const Expr *rest = expr_mul_by(expr_replace(equation, var, zero), sign), *known = rest;
    FOR_EACH (other, solver->unknowns)
        known = expr_replace(known, *other, zero);
    *out_linear = (Linear){var, expr_mul_by(step, sign), expr_sub(rest, known), expr_mul_by(known, -1)};
    return true;
}

/* If the other terms cannot add up to one step, they are the lower digits of a number, as in a reshape. */
static bool solve_top_digit(Solver *solver, Linear linear)
{
    const Expr *least = bounds_least(linear.others), *greatest = bounds_greatest(linear.others);
    if (!least || !greatest || !bounds_ordered(expr_sub(greatest, least), linear.step, 1))
        return false;
    const Expr *number = expr_sub(linear.goal, least);
    LIST_PUSH(solver->arena, solver->equations,
              expr_sub(expr_sub(linear.others, least), expr_mod(number, linear.step)));
    assign(solver, linear.var, expr_div(number, linear.step));
    return true;
}

/* Where windows overlap, the longest loop is solved for and the others are summed over. */
static bool solve_linear(Solver *solver, const Expr *equation)
{
    Exprs vars = unknowns_in(solver, equation);
    const Expr *zero = expr_index(equation->pool, 0);
    if (!vars.count) {
        require(solver, expr_equal(equation, zero));
        return true;
    }
    Linear linear, longest = {0};
    FOR_EACH (var, vars) {
        if (!isolate(solver, equation, *var, &linear))
            return false;
        if (solve_top_digit(solver, linear))
            return true;
        longest = !longest.var || (*var)->range.high > longest.var->range.high ? linear : longest;
    }
    const Expr *multiple = expr_sub(longest.goal, longest.others);
    require(solver, expr_equal(expr_mod(multiple, longest.step), zero));
    assign(solver, longest.var, expr_div(multiple, longest.step));
    return true;
}

/* Names a quotient and its remainder as unknowns, with the equation that ties them to what was divided. */
static bool open_division(Solver *solver, const Expr *atom)
{
    if (atom->kind != EXPR_DIV && atom->kind != EXPR_MOD)
        return false;
    const Expr *whole = atom->args[0], *divisor = atom->args[1], *greatest = bounds_greatest(whole);
    if (divisor->has_vars || divisor->range.low <= 0 || whole->range.low < 0 || !greatest)
        return false;
    const Expr *quotient = add_unknown(solver, "part", expr_add_by(expr_div(greatest, divisor), 1));
    const Expr *remainder = add_unknown(solver, "rest", divisor);
    const Expr *joined = expr_add(expr_mul(quotient, divisor), remainder);
    if (whole->kind == EXPR_VAR) {
        assign(solver, whole, joined);
        return true;
    }
    const Expr *halves[] = {expr_div(whole, divisor), expr_mod(whole, divisor)};
    replace(solver, halves[0], quotient);
    replace(solver, halves[1], remainder);
    LIST_PUSH(solver->arena, solver->equations, expr_sub(whole, joined));
    return true;
}

/* Takes the linear equation with the fewest unknowns, or else makes one more nearly linear. */
static bool take_step(Solver *solver)
{
    int best = -1, fewest = 0;
    for (int i = 0; i < solver->equations.count; i++) {
        const Expr *equation = solver->equations.items[i];
        int count = unknowns_in(solver, equation).count;
        if (!equation->is_index || !equation->is_total)
            return false;
        if (!find_obstacle(solver, equation) && (best < 0 || count < fewest))
            best = i, fewest = count;
    }
    if (best < 0)
        return open_division(solver, find_obstacle(solver, solver->equations.items[0]));
    const Expr *equation = solver->equations.items[best];
    remove_at(&solver->equations, best);
    return solve_linear(solver, equation);
}

/* ---- The equations ---- */

/* A reshape's indices are the digits of one number. Gives how many it took to put that together again. */
static int equate_digits(Solver *solver, int first)
{
    const Expr *load = solver->read.node;
    const Stage *stage = load->stage;
    const Expr *number = load->args[first], *goal = stage->axes[first];
    for (int axis = first + 1; axis < stage->rank && find_obstacle(solver, number); axis++) {
        number = expr_add(expr_mul(number, stage->shape[axis]), load->args[axis]);
        goal = expr_add(expr_mul(goal, stage->shape[axis]), stage->axes[axis]);
        if (!find_obstacle(solver, number)) {
            LIST_PUSH(solver->arena, solver->equations, expr_sub(number, goal));
            return axis - first + 1;
        }
    }
    return 0;
}

/* Under overlapping windows with a stride, only one tap in each stride can land on an element. So each phase
 * of the stride is made a sum of its own, which meets no gaps. */
static bool equate_phases(Solver *solver, int axis, Inversion *inversion)
{
    const Expr *index = solver->read.node->args[axis], *element = solver->read.node->stage->axes[axis];
    Exprs vars = unknowns_in(solver, index);
    int64_t stride = 0, step = 0;
    if (vars.count != 2 || inversion->axes.count == MAX_RANK || !index_step(index, vars.items[0], &stride) ||
        !index_step(index, vars.items[1], &step) || stride < 2 || step != 1 ||
        vars.items[1]->range.high < stride)
        return false;
    const Expr *window = vars.items[0], *tap = vars.items[1];
    const Expr *lead = expr_sub(expr_add(expr_mul_by(window, stride), tap), index);
    if (lead->has_vars || lead->range.low < 0)
        return false;
    const Expr *phase = expr_var("phase", expr_index(index->pool, stride));
    const Expr *coarse = expr_var(element->name, expr_ceil_div_by(expr_add(element->extent, lead), stride));
    inversion->axes.items[axis] = coarse;
    inversion->place.items[axis] = expr_div_by(expr_add(element, lead), stride);
    LIST_PUSH(solver->arena, inversion->axes, phase);
    LIST_PUSH(solver->arena, inversion->place, expr_mod_by(expr_add(element, lead), stride));

    const Expr *fine = expr_sub(expr_add(expr_mul_by(coarse, stride), phase), lead);
    if (expr_uses(solver->read.value, element) || expr_uses(solver->read.guard, element))
        require(solver, expr_in_range(fine, element->extent));
    replace_in_read(solver, element, fine);
    const Expr *coarse_tap = add_unknown(solver, tap->name, expr_ceil_div_by(tap->extent, stride));
    LIST_PUSH(solver->arena, solver->equations, expr_sub(expr_add(window, coarse_tap), coarse));
    assign(solver, tap, expr_add(expr_mul_by(coarse_tap, stride), phase));
    return true;
}

static bool is_alone_in_index(const Solver *solver, int axis)
{
    const Expr *load = solver->read.node;
    Exprs vars = unknowns_in(solver, load->args[axis]);
    FOR_EACH (var, vars)
        for (int other = 0; other < load->count; other++)
            if (other != axis && expr_uses(load->args[other], *var))
                return false;
    return true;
}

/* Wherever the adjoint repeats an index, it means the element. That is what removes a padded read's tests. */
static void write_equations(Solver *solver, Inversion *inversion)
{
    const Expr *load = solver->read.node;
    for (int axis = 0; axis < load->count;) {
        int digits = equate_digits(solver, axis);
        const Expr *index = load->args[axis], *element = load->stage->axes[axis];
        if (!digits && index->has_vars && index->count)
            replace_in_read(solver, index, element);
        if (!digits && !(is_alone_in_index(solver, axis) && equate_phases(solver, axis, inversion)))
            LIST_PUSH(solver->arena, solver->equations, expr_sub(index, element));
        axis += digits ? digits : 1;
    }
}

/* ---- The term ---- */

static const Expr *all_of(Exprs conditions, ExprPool *pool)
{
    const Expr *all = expr_bool(pool, true);
    FOR_EACH (condition, conditions)
        all = expr_and(all, *condition);
    return all;
}

/* A load that gives 0 out of range. The tests that this takes are struck from `left`. */
static const Expr *padded(const Expr *factor, Exprs *left)
{
    const Expr *load = factor->kind == EXPR_CAST ? factor->args[0] : factor;
    if (load->kind != EXPR_LOAD)
        return NULL;
    Solver tests = {.arena = expr_arena(load)};
    for (int axis = 0; axis < load->count; axis++) {
        if (!load->args[axis]->is_total)
            return NULL;
        require(&tests, expr_in_range(load->args[axis], load->stage->shape[axis]));
    }
    for (int i = left->count - 1; i >= 0; i--)
        if (expr_position(tests.conditions.items, tests.conditions.count, left->items[i]) >= 0)
            remove_at(left, i);
    return expr_select(all_of(tests.conditions, load->pool), factor, expr_real(load->pool, factor->type, 0));
}

/* A product stays one, of padded operands, if their ranges are all that the conditions test. */
static const Expr *write_term(const Solver *solver)
{
    Adjoint read = solver->read;
    Solver left = {.arena = solver->arena};
    FOR_EACH (condition, solver->conditions)
        require(&left, *condition);
    Adjoint guarded = {.guard = all_of(left.conditions, read.value->pool), .value = adjoint_or_zero(read)};
    if (solver->unknowns.count && expr_is(read.guard, true) && read.value->kind == EXPR_MUL) {
        const Expr *first = padded(read.value->args[0], &left.conditions);
        const Expr *second = padded(read.value->args[1], &left.conditions);
        if (first && second && !left.conditions.count)
            return expr_mul(first, second);
    }
    return adjoint_or_zero(guarded);
}

bool invert_read(Adjoint read, Exprs points, Inversion *out_inversion)
{
    const Stage *stage = read.node->stage;
    Solver solver = {.arena = expr_arena(read.node), .read = read};
    *out_inversion = (Inversion){0};
    FOR_EACH (point, points)
        if (!expr_is((*point)->extent, 1))
            LIST_PUSH(solver.arena, solver.unknowns, *point);
    for (int axis = 0; axis < stage->rank; axis++) {
        if (!read.node->args[axis]->is_index || read.node->args[axis]->has_loads)
            return false;
        LIST_PUSH(solver.arena, out_inversion->axes, stage->axes[axis]);
        LIST_PUSH(solver.arena, out_inversion->place, stage->axes[axis]);
    }
    write_equations(&solver, out_inversion);
    for (int steps = 0; solver.equations.count; steps++)
        if (steps == MOST_STEPS || !take_step(&solver))
            return false;
    out_inversion->summed = solver.unknowns;
    out_inversion->term = write_term(&solver);
    return true;
}
