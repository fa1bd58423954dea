#include "compiler/schedule/rewrites/quantized.h"

#include "compiler/graph/scalar.h"
#include "compiler/graph/walk.h"

enum { MOST_STAGES = 8 };

typedef struct {
    Exprs summed;
    int stages_left;
} Search;

static bool analyse(Search search, const Expr *factor, Quantized *out);

static bool is_code(DType type)
{
    return type == DTYPE_I8 || type == DTYPE_U8 || type == DTYPE_I16;
}

static bool is_summed(Search search, const Expr *expr)
{
    FOR_EACH (var, search.summed)
        if (expr_uses(expr, *var))
            return true;
    return false;
}

/* Exporters write a zero point for each channel even where all are the same. */
static const Expr *as_uniform(const Expr *expr)
{
    const Stage *stage = expr->kind == EXPR_LOAD && expr->is_total ? expr->stage : NULL;
    int64_t count = stage ? graph_value(stage_count(stage, stage->pool)) : 0;
    if (!count || stage->kind != STAGE_CONSTANT || stage->is_opaque || !is_code(stage->type))
        return expr;
    int64_t first = scalar_read(stage->type, stage->data, 0).integer;
    for (int64_t i = 1; i < count; i++)
        if (scalar_read(stage->type, stage->data, i).integer != first)
            return expr;
    return expr_integer(expr->pool, stage->type, first);
}

static bool take_zero(Search search, const Expr *zero, Quantized *out)
{
    while (zero->kind == EXPR_CAST && (zero->type == DTYPE_I32 || zero->type == DTYPE_F32))
        zero = zero->args[0];
    zero = as_uniform(zero);
    const Expr *narrow = expr_cast(out->code->type, zero);
    bool fits = zero->kind == EXPR_CONSTANT ? expr_cast(zero->type, narrow) == zero : narrow == zero;
    if (!fits || out->scale || !expr_is(out->zero, 0) || is_summed(search, zero) || !zero->is_total)
        return false;
    out->zero = expr_cast(DTYPE_I32, narrow);
    return true;
}

static bool analyse_scaled(Search search, const Expr *product, Quantized *out)
{
    int side = !is_summed(search, product->args[0]);
    const Expr *scale = product->args[1 - side];
    if (is_summed(search, scale) || !scale->is_total || !analyse(search, product->args[side], out))
        return false;
    out->scale = out->scale ? expr_mul(out->scale, scale) : scale;
    return true;
}

/* The code for a padding of 0 is the zero point. */
static bool analyse_padded(Search search, const Expr *choice, Quantized *out)
{
    if (choice->args[2] != expr_integer(choice->pool, choice->type, 0) ||
        !analyse(search, choice->args[1], out))
        return false;
    out->code = expr_select(choice->args[0], out->code, expr_cast(out->code->type, out->zero));
    out->load = out->element = NULL;
    return true;
}

static bool analyse_stage(Search search, const Expr *load, Quantized *out)
{
    const Stage *stage = load->stage;
    if (!stage->body || stage->body->has_reduce || !search.stages_left ||
        load->divisions + stage->body->divisions > MAX_DIVISIONS / 2)
        return false;
    Search inner = {.stages_left = search.stages_left - 1};
    for (int axis = 0; axis < load->count; axis++) {
        if (load->args[axis]->has_loads)
            return false;
        if (is_summed(search, load->args[axis]))
            LIST_PUSH(expr_arena(load), inner.summed, stage->axes[axis]);
    }
    if (!analyse(inner, stage->body, out))
        return false;
    out->load = load;
    out->element = out->code;
    const Expr **parts[] = {&out->code, &out->zero, &out->scale};
    for (int i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = *parts[i] ? expr_substitute(*parts[i], stage->axes, load->args, stage->rank) : NULL;
    return out->code->divisions <= MAX_DIVISIONS / 2 && out->zero->is_total &&
           (!out->scale || out->scale->is_total);
}

static bool analyse(Search search, const Expr *factor, Quantized *out)
{
    if (is_code(factor->type)) {
        *out = (Quantized){.code = factor, .zero = expr_integer(factor->pool, DTYPE_I32, 0)};
        if (factor->kind == EXPR_LOAD) {
            out->load = factor;
            out->element = expr_load(factor->stage, factor->stage->axes);
        }
        return !expr_find(factor, EXPR_CHECKED).count;
    }
    if (factor->type != DTYPE_I32 && factor->type != DTYPE_F32)
        return false;
    switch (factor->kind) {
    case EXPR_CAST: return !dtype_is_float(factor->args[0]->type) && analyse(search, factor->args[0], out);
    case EXPR_SUB: return analyse(search, factor->args[0], out) && take_zero(search, factor->args[1], out);
    case EXPR_MUL: return factor->type == DTYPE_F32 && analyse_scaled(search, factor, out);
    case EXPR_SELECT:
    case EXPR_BLEND: return analyse_padded(search, factor, out);
    case EXPR_LOAD: return analyse_stage(search, factor, out);
    default: return false;
    }
}

/* A sum of floats does not wrap, so the integers' sum must be unable to. */
static bool cannot_overflow(Graph *graph, const Expr *sum, const Quantized factors[2])
{
    enum { MOST_TERMS = INT32_MAX / (UINT8_MAX * UINT8_MAX) };
    const Expr *terms = expr_index(graph->pool, 1);
    for (int i = 1; i < sum->count; i++)
        terms = size_multiply(terms, sum->args[i]->extent);
    return dtype_size(factors[0].code->type) == 1 && dtype_size(factors[1].code->type) == 1 &&
           graph_decide(graph, expr_less_equal(terms, expr_index(graph->pool, MOST_TERMS)));
}

bool find_quantized(Graph *graph, const Stage *stage, Quantized out_factors[2])
{
    const Expr *sum = stage_reduction(stage), *product = sum ? sum->args[0] : NULL;
    if (!sum || sum->combiner != EXPR_ADD || product->kind != EXPR_MUL || is_code(sum->type))
        return false;
    Search search = {{.items = (const Expr **)sum->args + 1, .count = sum->count - 1}, MOST_STAGES};
    return analyse(search, product->args[0], &out_factors[0]) &&
           analyse(search, product->args[1], &out_factors[1]) &&
           (sum->type == DTYPE_I32 || cannot_overflow(graph, sum, out_factors));
}

int axis_in_words(const Expr *load, const Expr *var, int depth)
{
    int found = -1;
    for (int axis = 0; axis < load->count; axis++) {
        if (!expr_uses(load->args[axis], var))
            continue;
        const Expr *rest = expr_sub(load->args[axis], var);
        if (found >= 0 || expr_uses(rest, var) || !expr_is(expr_mod_by(rest, depth), 0))
            return -1;
        found = axis;
    }
    return found;
}

/* Only a whole axis can be padded at its end. */
static bool suits_words(const Expr *load, const Expr *var, int depth)
{
    int axis = axis_in_words(load, var, depth);
    return axis >= 0 && (expr_is(expr_mod_by(var->extent, depth), 0) ||
                         (load->args[axis] == var && load->stage->shape[axis] == var->extent));
}

const Expr *find_dot_variable(const Expr *sum, const Expr *const loads[2], int depth)
{
    const Expr *best = NULL;
    for (int i = 1; i < sum->count; i++) {
        const Expr *var = sum->args[i];
        if (suits_words(loads[0], var, depth) && suits_words(loads[1], var, depth) &&
            (!best || var->range.high > best->range.high))
            best = var;
    }
    return best;
}
