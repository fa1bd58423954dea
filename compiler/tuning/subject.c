#include "compiler/tuning/subject.h"

#include <inttypes.h>

#include "compiler/graph/walk.h"

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return (hash ^ hash >> 29) * UINT64_C(0xbf58476d1ce4e5b9) ^ hash >> 32;
}

static uint64_t mix_word(uint64_t hash, const char *word)
{
    while (*word)
        hash = mix(hash, (unsigned char)*word++);
    return hash;
}

/* Enumerators may be renumbered, so a node goes by a word. */
static const char *word_for(const Expr *expr)
{
    switch (expr->kind) {
    case EXPR_LOAD: return "load";
    case EXPR_SELECT:
    case EXPR_BLEND: return "select";
    case EXPR_REDUCE: return expr_spelling(expr->combiner);
    default: return expr_is_operator(expr->kind) ? expr_spelling(expr->kind) : "";
    }
}

/* The order of a polynomial's terms depends on the rest of the graph. So sums and products are evaluated,
 * with an arbitrary number for each variable. The values of float constants do not bear on speed. */
static uint64_t hash_node(const Expr *expr, Exprs vars, const ExprMap *done)
{
    if (expr->kind == EXPR_CONSTANT)
        return dtype_is_float(expr->type) ? mix_word(0, "real") : (uint64_t)expr->value.integer;
    if (expr->kind == EXPR_VAR)
        return mix(mix_word(0, "loop"), (uint64_t)expr_position(vars.items, vars.count, expr));
    uint64_t sum = 0, product = 1, sequence = mix_word(mix_word(0, word_for(expr)), dtype_name(expr->type));
    for (int i = 0; i < expr->count; i++) {
        uint64_t operand = *(const uint64_t *)expr_map_get(done, expr->args[i]);
        sum += operand;
        product *= operand;
        sequence = mix(sequence, operand);
    }
    switch (expr->kind) {
    case EXPR_ADD:
    case EXPR_AND: return sum;
    case EXPR_MUL: return product;
    default: return sequence;
    }
}

static uint64_t hash_expression(Arena *arena, const Expr *expr, Exprs vars)
{
    ExprMap done = {.arena = arena};
    Exprs nodes = expr_nodes(expr);
    uint64_t *hashes = NEW_ARRAY(arena, uint64_t, nodes.count);
    for (int i = 0; i < nodes.count; i++) {
        hashes[i] = hash_node(nodes.items[i], vars, &done);
        expr_map_put(&done, nodes.items[i], &hashes[i]);
    }
    return hashes[nodes.count - 1];
}

static void print_tensor(Text *text, DType type, const Stage *stage)
{
    text_format(text, "%s[", dtype_name(type));
    for (int axis = 0; axis < stage->rank; axis++)
        text_format(text, "%s%" PRId64, axis ? "," : "", graph_value(stage->shape[axis]));
    text_format(text, "]");
}

static bool has_known_sizes(const Expr *core, Exprs vars, Exprs loads)
{
    bool is_known = expr_find(core, EXPR_DIM).count == 0;
    FOR_EACH (var, vars)
        is_known &= (*var)->extent->kind == EXPR_CONSTANT;
    FOR_EACH (load, loads)
        is_known &= stage_count((*load)->stage, core->pool)->kind == EXPR_CONSTANT;
    return is_known;
}

bool subject_of(Schedule *schedule, const Stage *stage, Subject *out_subject)
{
    enum { OPERANDS_SHOWN = 4 };
    const Expr *core = stage->body->has_reduce ? stage_reduction(stage) : stage->body;
    Exprs vars = schedule_loop_vars(stage), loads = expr_find(core, EXPR_LOAD);
    if (!has_known_sizes(core, vars, loads))
        return false;
    Text shape = {.arena = schedule->graph->arena};
    print_tensor(&shape, core->type, stage);
    for (int i = stage->rank; i < vars.count; i++)
        text_format(&shape, "%s%" PRId64, i == stage->rank ? " over " : "x",
                    graph_value(vars.items[i]->extent));
    for (int i = 0; i < loads.count && i < OPERANDS_SHOWN; i++) {
        Stage *operand = loads.items[i]->stage;
        text_format(&shape, "%s%s", i ? ", " : " of ",
                    schedule_of(schedule, operand)->is_prepared ? "const " : "");
        print_tensor(&shape, operand->type, operand);
    }
    *out_subject = (Subject){hash_expression(shape.arena, core, vars), text_string(&shape)};
    return true;
}
