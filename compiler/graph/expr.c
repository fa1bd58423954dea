#include "compiler/graph/expr.h"

#include <math.h>

#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/indices/index.h"
#include "compiler/graph/indices/interval.h"
#include "compiler/graph/intern.h"
#include "compiler/graph/scalar.h"
#include "compiler/graph/stage.h"

static const struct {
    const char *spelling;
    int operands;
} operators[EXPR_ACROSS + 1] = {
#define X(id, spelling, operands) [EXPR_##id] = {spelling, operands},
    EXPR_OPERATORS(X)
#undef X
};

bool expr_is_operator(ExprKind kind)
{
    return operators[kind].operands > 0;
}

const char *expr_spelling(ExprKind kind)
{
    return operators[kind].spelling;
}

bool expr_is(const Expr *expr, int64_t value)
{
    return expr->kind == EXPR_CONSTANT && !dtype_is_float(expr->type) && expr->value.integer == value;
}

const Expr *expr_constant(ExprPool *pool, DType type, Scalar value)
{
    DType widest = dtype_is_float(type) ? DTYPE_F64 : DTYPE_I64;
    Expr pattern = {.kind = EXPR_CONSTANT, .type = type, .is_index = type == DTYPE_I64};
    pattern.value = type == widest ? value : scalar_cast(type, widest, value);
    return expr_intern(pool, pattern, NULL, 0);
}

const Expr *expr_integer(ExprPool *pool, DType type, int64_t value)
{
    return expr_constant(pool, type, scalar_cast(type, DTYPE_I64, (Scalar){.integer = value}));
}

const Expr *expr_real(ExprPool *pool, DType type, double value)
{
    return expr_constant(pool, type, scalar_cast(type, DTYPE_F64, (Scalar){.real = value}));
}

const Expr *expr_index(ExprPool *pool, int64_t value)
{
    return expr_constant(pool, DTYPE_I64, (Scalar){.integer = value});
}

const Expr *expr_bool(ExprPool *pool, bool value)
{
    return expr_integer(pool, DTYPE_BOOL, value);
}

const Expr *expr_var(const char *name, const Expr *extent)
{
    Expr *var = expr_fresh(extent->pool, EXPR_VAR);
    var->name = name;
    var->extent = extent;
    var->has_vars = true;
    var->range = interval_of(var);
    return var;
}

const Expr *expr_dim(ExprPool *pool, const char *name, int64_t value, int64_t least)
{
    Expr *dim = expr_fresh(pool, EXPR_DIM);
    dim->name = name;
    dim->value.integer = value;
    dim->range = (Interval){least, INT64_C(1) << 62};
    return dim;
}

/* A variable with one possible value is that value. */
static const Expr *settled(const Expr *expr)
{
    return expr->kind == EXPR_VAR && expr->range.high == 0 ? expr_index(expr->pool, 0) : expr;
}

/* These functions are approximate anyway, so their argument need not wait for an exact quotient. */
static const Expr *without_division(ExprKind kind, const Expr *a)
{
    if ((kind != EXPR_ERF && kind != EXPR_TANH) || a->kind != EXPR_DIV || a->args[1]->kind != EXPR_CONSTANT ||
        !isnormal((float)a->args[1]->value.real) || !isnormal((float)(1 / a->args[1]->value.real)))
        return a;
    return expr_mul(a->args[0], expr_real(a->pool, a->type, 1 / a->args[1]->value.real));
}

const Expr *expr_unary(ExprKind kind, const Expr *a)
{
    a = without_division(kind, settled(a));
    if (a->kind == EXPR_CONSTANT)
        return expr_constant(a->pool, a->type, scalar_apply(kind, a->type, a->value, a->value));
    if (a->is_index && kind == EXPR_NEG)
        return expr_mul_by(a, -1);
    if (a->is_index && kind == EXPR_ABS)
        return expr_max(a, expr_mul_by(a, -1));
    if (kind == EXPR_NOT && a->kind == EXPR_NOT)
        return a->args[0];
    if (kind == EXPR_NOT && (a->kind == EXPR_LESS || a->kind == EXPR_LESS_EQUAL) &&
        !dtype_is_float(a->args[0]->type))
        return expr_binary(a->kind == EXPR_LESS ? EXPR_LESS_EQUAL : EXPR_LESS, a->args[1], a->args[0]);
    return expr_intern(a->pool, (Expr){.kind = kind, .type = a->type}, &a, 1);
}

static bool is_comparison(ExprKind kind)
{
    return kind == EXPR_LESS || kind == EXPR_LESS_EQUAL || kind == EXPR_EQUAL;
}

static const Expr *compare_indices(ExprKind kind, const Expr *a, const Expr *b)
{
    if (kind == EXPR_EQUAL ? a == b : bounds_ordered(a, b, kind == EXPR_LESS))
        return expr_bool(a->pool, true);
    if (bounds_ordered(b, a, kind != EXPR_LESS) || (kind == EXPR_EQUAL && bounds_ordered(a, b, 1)))
        return expr_bool(a->pool, false);
    return NULL;
}

/* Only what is exact: x + 0.0 changes -0.0, and x * 0.0 keeps a NaN. */
static const Expr *apply_identity(ExprKind kind, const Expr *a, const Expr *b)
{
    bool is_one = b->kind == EXPR_CONSTANT && (dtype_is_float(b->type) ? b->value.real == 1 : expr_is(b, 1));
    switch (kind) {
    case EXPR_AND: return a == b || expr_is(b, true) ? a : expr_is(b, false) ? b : NULL;
    case EXPR_OR: return a == b || expr_is(b, false) ? a : expr_is(b, true) ? b : NULL;
    case EXPR_ADD:
    case EXPR_SUB: return expr_is(b, 0) ? a : NULL;
    case EXPR_MUL:
    case EXPR_DIV: return is_one ? a : NULL;
    default: return NULL;
    }
}

const Expr *expr_binary(ExprKind kind, const Expr *a, const Expr *b)
{
    a = settled(a);
    b = settled(b);
    DType type = is_comparison(kind) ? DTYPE_BOOL : a->type;
    if (a->kind == EXPR_CONSTANT && b->kind == EXPR_CONSTANT)
        return expr_constant(a->pool, type, scalar_apply(kind, a->type, a->value, b->value));
    const Expr *simpler = apply_identity(kind, a, b);
    if (!simpler && kind != EXPR_SUB && kind != EXPR_DIV)
        simpler = apply_identity(kind, b, a);
    if (!simpler && a->is_index && b->is_index)
        simpler = is_comparison(kind) ? compare_indices(kind, a, b) : index_apply(kind, a, b);
    return simpler ? simpler : expr_intern_pair(kind, type, false, a, b);
}

const Expr *expr_cast(DType type, const Expr *a)
{
    a = settled(a);
    if (a->type == type)
        return a;
    if (a->kind == EXPR_CONSTANT)
        return expr_constant(a->pool, type, scalar_cast(type, a->type, a->value));
    if (a->kind == EXPR_CAST && a->args[0]->type == type && a->type == dtype_widened(type))
        return a->args[0];
    return expr_intern(a->pool, (Expr){.kind = EXPR_CAST, .type = type}, &a, 1);
}

static DType unsigned_like(DType type)
{
    return dtype_size(type) == 2 ? DTYPE_U16 : dtype_size(type) == 4 ? DTYPE_U32 : DTYPE_U64;
}

const Expr *expr_bit_cast(DType type, const Expr *a)
{
    if (a->type == type)
        return a;
    if (a->kind == EXPR_CONSTANT)
        return expr_constant(a->pool, type, scalar_bit_cast(type, a->type, a->value));
    if (a->kind == EXPR_BIT_CAST)
        return expr_bit_cast(type, a->args[0]);
    if (dtype_is_float(a->type))
        a = expr_intern(a->pool, (Expr){.kind = EXPR_BIT_CAST, .type = unsigned_like(a->type)}, &a, 1);
    if (!dtype_is_float(type))
        return expr_cast(type, a);
    a = expr_cast(unsigned_like(type), a);
    return expr_intern(a->pool, (Expr){.kind = EXPR_BIT_CAST, .type = type}, &a, 1);
}

static const Expr *choose(ExprKind kind, const Expr *condition, const Expr *then, const Expr *otherwise)
{
    if (condition->kind == EXPR_CONSTANT || then == otherwise)
        return expr_is(condition, false) ? otherwise : then;
    Expr pattern = {.kind = then->is_total && otherwise->is_total ? EXPR_BLEND : kind, .type = then->type};
    return expr_intern(then->pool, pattern, (const Expr *[]){condition, then, otherwise}, 3);
}

const Expr *expr_select(const Expr *condition, const Expr *then, const Expr *otherwise)
{
    return choose(EXPR_SELECT, condition, settled(then), settled(otherwise));
}

static bool is_in_range(const Expr *index, const Expr *size)
{
    return (index->kind == EXPR_VAR && index->extent == size) ||
           (bounds_ordered(expr_index(index->pool, 0), index, 0) && bounds_ordered(index, size, 1));
}

const Expr *expr_checked(const Expr *index, const Expr *size, bool from_end)
{
    if (is_in_range(index, size))
        return index;
    if (from_end && is_in_range(expr_add(index, size), size))
        return expr_add(index, size);
    Expr pattern = {.kind = EXPR_CHECKED, .type = DTYPE_I64, .is_index = true, .from_end = from_end};
    return expr_intern(index->pool, pattern, (const Expr *[]){index, size}, 2);
}

const Expr *expr_reduce(ExprKind combiner, const Expr *body, const Expr *const *vars, int var_count)
{
    if (!var_count)
        return body;
    const Expr **args = NEW_ARRAY(expr_arena(body), const Expr *, var_count + 1);
    args[0] = body;
    for (int i = 0; i < var_count; i++)
        args[i + 1] = vars[i];
    Expr pattern = {.kind = EXPR_REDUCE, .type = body->type, .combiner = combiner};
    return expr_intern(body->pool, pattern, args, var_count + 1);
}

const Expr *expr_load(Stage *stage, const Expr *const *indices)
{
    const Expr *args[MAX_RANK] = {0};
    Expr pattern = {.kind = EXPR_LOAD, .type = stage->type, .stage = stage, .is_total = true};
    bool is_known = stage->kind == STAGE_CONSTANT && !stage->is_opaque;
    int64_t place = 0;
    for (int axis = 0; axis < stage->rank; axis++) {
        args[axis] = settled(indices[axis]);
        pattern.is_total = pattern.is_total && is_in_range(args[axis], stage->shape[axis]);
        is_known = is_known && pattern.is_total && args[axis]->kind == EXPR_CONSTANT;
        if (is_known)
            place = place * stage->shape[axis]->value.integer + args[axis]->value.integer;
    }
    if (is_known)
        return expr_constant(stage->pool, stage->type, scalar_read(stage->type, stage->data, place));
    return expr_intern(stage->pool, pattern, args, stage->rank);
}

const Expr *expr_rebuild(const Expr *expr, const Expr *const *args)
{
    if (expr_is_operator(expr->kind))
        return expr->count == 1 ? expr_unary(expr->kind, args[0]) : expr_binary(expr->kind, args[0], args[1]);
    switch (expr->kind) {
    case EXPR_LOAD: return expr_load(expr->stage, args);
    case EXPR_CAST: return expr_cast(expr->type, args[0]);
    case EXPR_BIT_CAST: return expr_bit_cast(expr->type, args[0]);
    case EXPR_SELECT:
    case EXPR_BLEND: return choose(expr->kind, args[0], args[1], args[2]);
    case EXPR_CHECKED: return expr_checked(args[0], args[1], expr->from_end);
    default: return expr->count ? expr_intern(expr->pool, *expr, args, expr->count) : expr;
    }
}

#define SHORTHAND(name, kind)                             \
    const Expr *expr_##name(const Expr *a, const Expr *b) \
    {                                                     \
        return expr_binary(kind, a, b);                   \
    }
#define SHORTHAND_BY(name, kind)                                        \
    SHORTHAND(name, kind)                                               \
    const Expr *expr_##name##_by(const Expr *a, int64_t b)              \
    {                                                                   \
        return expr_binary(kind, a, expr_integer(a->pool, a->type, b)); \
    }

SHORTHAND_BY(add, EXPR_ADD)
SHORTHAND_BY(mul, EXPR_MUL)
SHORTHAND_BY(div, EXPR_DIV)
SHORTHAND_BY(mod, EXPR_MOD)
SHORTHAND(sub, EXPR_SUB)
SHORTHAND(min, EXPR_MIN)
SHORTHAND(max, EXPR_MAX)
SHORTHAND(less, EXPR_LESS)
SHORTHAND(less_equal, EXPR_LESS_EQUAL)
SHORTHAND(equal, EXPR_EQUAL)
SHORTHAND(and, EXPR_AND)
SHORTHAND(or, EXPR_OR)

const Expr *expr_not(const Expr *a)
{
    return expr_unary(EXPR_NOT, a);
}

const Expr *expr_ceil_div_by(const Expr *a, int64_t b)
{
    return expr_div_by(expr_add_by(a, b - 1), b);
}

const Expr *expr_in_range(const Expr *index, const Expr *size)
{
    return expr_and(expr_less_equal(expr_index(index->pool, 0), index), expr_less(index, size));
}
