#include "compiler/gradient/derivative.h"

#include <float.h>
#include <math.h>

#include "compiler/graph/procedure.h"
#include "compiler/graph/walk.h"

typedef struct {
    Arena *arena;
    const Expr *root;
    ExprMap varying, adjoints;
} Chain;

static const Expr *number(const Expr *like, double value)
{
    return expr_real(like->pool, like->type, value);
}

static const Expr *negated(const Expr *value)
{
    return expr_unary(EXPR_NEG, value);
}

/* `value`, but 0 wherever `factor` is, even if an infinity has made it NaN. */
static const Expr *zero_with(const Expr *factor, const Expr *value)
{
    return expr_select(expr_equal(factor, number(factor, 0)), number(value, 0), value);
}

const Expr *adjoint_or_zero(Adjoint adjoint)
{
    return expr_select(adjoint.guard, adjoint.value, number(adjoint.value, 0));
}

static void add_to(Chain *chain, Adjoint added)
{
    const Adjoint *earlier = expr_map_get(&chain->adjoints, added.node);
    if (earlier && earlier->guard == added.guard) {
        added.value = expr_add(earlier->value, added.value);
    } else if (earlier) {
        added.value = expr_add(adjoint_or_zero(*earlier), adjoint_or_zero(added));
        added.guard = expr_or(earlier->guard, added.guard);
    }
    expr_map_put(&chain->adjoints, added.node, arena_copy(chain->arena, &added, sizeof added));
}

/* Operands that tie share the gradient. But a whole stage that is cut off at a constant, as a Relu is, goes
 * by its result, so that what it was made from need not be kept. */
static const Expr *through_extreme(const Chain *chain, const Expr *node, int side, const Expr *outer)
{
    const Expr *own = node->args[side], *rival = node->args[1 - side], *zero = number(outer, 0);
    if (node == chain->root && rival->kind == EXPR_CONSTANT)
        return expr_select(expr_equal(node, rival), zero, outer);
    const Expr *loses = node->kind == EXPR_MAX ? expr_less(own, rival) : expr_less(rival, own);
    return expr_select(loses, zero,
                       expr_select(expr_equal(own, rival), expr_mul(outer, number(outer, 0.5)), outer));
}

static const Expr *through_power(const Expr *node, int side, const Expr *outer)
{
    const Expr *base = node->args[0], *power = node->args[1];
    if (side == 1)
        return zero_with(base, expr_mul(outer, expr_mul(node, expr_unary(EXPR_LOG, base))));
    const Expr *lower = expr_sub(power, number(power, 1));
    const Expr *lowered = lower == number(power, 1) ? base : expr_binary(EXPR_POW, base, lower);
    return zero_with(power, expr_mul(outer, expr_mul(power, lowered)));
}

/* A device's tanh may stop a last bit short of 1, and a large factor would turn that into a slope. */
static const Expr *slope_of_tanh(const Expr *node)
{
    const Expr *slope = expr_sub(number(node, 1), expr_mul(node, node));
    const Expr *noise = number(node, 4 * (node->type == DTYPE_F64 ? DBL_EPSILON : FLT_EPSILON));
    return expr_select(expr_less(slope, noise), number(node, 0), slope);
}

/* The adjoint of an operand, given that of its node. NULL where the node is flat. */
static const Expr *through(const Chain *chain, const Expr *node, int side, const Expr *outer)
{
    const Expr *a = node->args[0], *b = node->args[node->count - 1], *zero = number(outer, 0);
    switch (node->kind) {
    case EXPR_CAST: return expr_cast(dtype_widened(a->type), outer);
    case EXPR_ADD: return outer;
    case EXPR_SUB: return side ? negated(outer) : outer;
    case EXPR_MUL: return expr_mul(outer, side ? a : b);
    case EXPR_DIV: return side ? negated(expr_mul(outer, expr_div(node, b))) : expr_div(outer, b);
    case EXPR_MOD: return side ? negated(expr_mul(outer, expr_unary(EXPR_FLOOR, expr_div(a, b)))) : outer;
    case EXPR_MIN:
    case EXPR_MAX: return through_extreme(chain, node, side, outer);
    case EXPR_NEG: return negated(outer);
    case EXPR_ABS: return zero_with(a, expr_select(expr_less(a, zero), negated(outer), outer));
    case EXPR_SQRT: return zero_with(outer, expr_div(outer, expr_add(node, node)));
    case EXPR_EXP: return zero_with(outer, expr_mul(outer, node));
    case EXPR_LOG: return zero_with(outer, expr_div(outer, a));
    case EXPR_TANH: return expr_mul(outer, slope_of_tanh(node));
    case EXPR_ERF:
        return expr_mul(expr_mul(outer, number(a, M_2_SQRTPI)),
                        expr_unary(EXPR_EXP, negated(expr_mul(a, a))));
    case EXPR_SIN: return expr_mul(outer, expr_unary(EXPR_COS, a));
    case EXPR_COS: return negated(expr_mul(outer, expr_unary(EXPR_SIN, a)));
    case EXPR_POW: return through_power(node, side, outer);
    default: return NULL;
    }
}

static void pass_down(Chain *chain, Adjoint adjoint)
{
    const Expr *node = adjoint.node;
    bool is_choice = node->kind == EXPR_SELECT || node->kind == EXPR_BLEND;
    for (int side = 0; side < node->count; side++) {
        Adjoint inner = {node->args[side], adjoint.guard, adjoint.value};
        if (!expr_map_get(&chain->varying, inner.node))
            continue;
        if (is_choice) {
            const Expr *is_taken = side == 1 ? node->args[0] : expr_not(node->args[0]);
            inner.guard =
                is_taken->is_total ? expr_and(inner.guard, is_taken) : expr_and_then(inner.guard, is_taken);
        } else {
            inner.value = through(chain, node, side, adjoint.value);
        }
        if (inner.value)
            add_to(chain, inner);
    }
}

Adjoints derive_loads(Adjoint root, StageTest *varies, const void *context)
{
    Arena *arena = expr_arena(root.node);
    Chain chain = {arena, root.node, {.arena = arena}, {.arena = arena}};
    Exprs nodes = expr_nodes(root.node);
    FOR_EACH (item, nodes) {
        const Expr *node = *item;
        bool does_vary = node->kind == EXPR_LOAD && varies(node->stage, context);
        for (int i = 0; i < node->count && node->kind != EXPR_LOAD; i++)
            does_vary |= expr_map_get(&chain.varying, node->args[i]) != NULL;
        if (does_vary && dtype_is_float(node->type))
            expr_map_put(&chain.varying, node, node);
    }
    Adjoints loads = {0};
    if (expr_map_get(&chain.varying, root.node))
        add_to(&chain, root);
    for (int i = nodes.count - 1; i >= 0; i--) {
        const Adjoint *adjoint = expr_map_get(&chain.adjoints, nodes.items[i]);
        if (adjoint && adjoint->node->kind == EXPR_LOAD)
            LIST_PUSH(arena, loads, *adjoint);
        else if (adjoint)
            pass_down(&chain, *adjoint);
    }
    return loads;
}
