#include "compiler/schedule/gemm.h"

#include "compiler/graph/walk.h"

/* One or more loops that act as one: how many turns, and how far each moves in a and in b. */
typedef struct {
    const Expr *extent, *steps[2];
} Run;

static bool decide_equal(Graph *graph, const Expr *a, const Expr *b)
{
    return graph_decide(graph, expr_equal(a, b));
}

/* Makes `outer` part of the run, if it carries on where the run ends. */
static bool extend(Graph *graph, Run *run, Run outer)
{
    if (expr_is(run->extent, 1) || expr_is(outer.extent, 1)) {
        *run = expr_is(outer.extent, 1) ? *run : outer;
        return true;
    }
    for (int side = 0; side < 2; side++)
        if (!decide_equal(graph, outer.steps[side], expr_mul(run->steps[side], run->extent)))
            return false;
    run->extent = size_multiply(run->extent, outer.extent);
    return true;
}

/* A run for each variable. False unless both addresses are linear in them, and start at 0. */
static bool find_runs(Exprs vars, const Expr *const addresses[2], Run *runs)
{
    const Expr *zero = expr_index(addresses[0]->pool, 0), *one = expr_index(zero->pool, 1);
    for (int side = 0; side < 2; side++) {
        const Expr *rest = addresses[side];
        for (int i = 0; i < vars.count; i++) {
            const Expr *var = vars.items[i], *at_zero = expr_replace(addresses[side], var, zero);
            runs[i].extent = var->extent;
            runs[i].steps[side] = expr_sub(expr_replace(addresses[side], var, one), at_zero);
            if (runs[i].steps[side]->has_vars || runs[i].steps[side]->has_loads)
                return false;
            rest = expr_sub(rest, expr_mul(runs[i].steps[side], var));
        }
        if (rest != zero)
            return false;
    }
    return true;
}

/* An axis of one element has whatever step suits the other. */
static bool fit_matrix(Graph *graph, Run *first, Run *second, int side)
{
    const Expr *one = expr_index(graph->pool, 1);
    Run *pair[] = {first, second};
    for (int i = 0; i < 2; i++) {
        const Run *inner = pair[i], *outer = pair[1 - i];
        if (!expr_is(inner->extent, 1) && !decide_equal(graph, inner->steps[side], one))
            continue;
        const Expr *leading = expr_is(outer->extent, 1) ? inner->extent : outer->steps[side];
        if (!graph_decide(graph, expr_less_equal(inner->extent, leading)))
            continue;
        pair[i]->steps[side] = one;
        pair[1 - i]->steps[side] = leading;
        return true;
    }
    return false;
}

static const Expr *bare_load(const Expr *factor)
{
    bool is_widened = factor->kind == EXPR_CAST && factor->type == dtype_widened(factor->args[0]->type);
    const Expr *load = is_widened ? factor->args[0] : factor;
    return load->kind == EXPR_LOAD && dtype_is_float(load->type) ? load : NULL;
}

/* `loads` are a and b. The stage's last axis is the columns, and those before it are rows for as long as they
 * can be. */
static bool match_sides(Schedule *schedule, const Stage *stage, const Expr *const loads[2], Gemm *out_gemm)
{
    Graph *graph = schedule->graph;
    const Expr *zero = expr_index(graph->pool, 0), *one = expr_index(graph->pool, 1);
    const Expr *addresses[] = {schedule_address(schedule, loads[0]), schedule_address(schedule, loads[1])};
    Exprs vars = schedule_loop_vars(stage);
    Run *runs = NEW_ARRAY(graph->arena, Run, vars.count), none = {one, {zero, zero}};
    Run batches = none, rows = none, columns = none, depth = none;
    if (!find_runs(vars, addresses, runs))
        return false;
    int axis = stage->rank - 1;
    while (axis >= 0 && runs[axis].steps[0] == zero && extend(graph, &columns, runs[axis]))
        axis--;
    while (axis >= 0 && runs[axis].steps[1] == zero && extend(graph, &rows, runs[axis]))
        axis--;
    while (axis >= 0 && extend(graph, &batches, runs[axis]))
        axis--;
    for (int i = vars.count - 1; i >= stage->rank; i--)
        if (!extend(graph, &depth, runs[i]))
            return false;
    if (axis >= 0 || !fit_matrix(graph, &depth, &rows, 0) || !fit_matrix(graph, &columns, &depth, 1))
        return false;
    *out_gemm = (Gemm){loads[0]->stage,
                       loads[1]->stage,
                       {[GEMM_OPERAND_TYPE] = expr_index(graph->pool, loads[0]->type),
                        [GEMM_RESULT_TYPE] = expr_index(graph->pool, stage->type),
                        [GEMM_BATCHES] = batches.extent,
                        [GEMM_ROWS] = rows.extent,
                        [GEMM_COLUMNS] = columns.extent,
                        [GEMM_DEPTH] = depth.extent,
                        [GEMM_A_BATCH_STEP] = batches.steps[0],
                        [GEMM_A_ROW_STEP] = rows.steps[0],
                        [GEMM_A_DEPTH_STEP] = depth.steps[0],
                        [GEMM_B_BATCH_STEP] = batches.steps[1],
                        [GEMM_B_DEPTH_STEP] = depth.steps[1],
                        [GEMM_B_COLUMN_STEP] = columns.steps[1]}};
    for (int i = GEMM_BATCHES; i <= GEMM_DEPTH; i++)
        if (!graph_decide(graph, expr_in_range(expr_add_by(out_gemm->sizes[i], -1),
                                               expr_index(graph->pool, INT32_MAX))))
            return false;
    return true;
}

const char *gemm_match(Schedule *schedule, Stage *stage, Gemm *out_gemm)
{
    const Expr *sum = stage_reduction(stage), *loads[2] = {0};
    if (sum && sum->combiner == EXPR_ADD && sum->args[0]->kind == EXPR_MUL)
        for (int side = 0; side < 2; side++)
            loads[side] = bare_load(sum->args[0]->args[side]);
    if (!loads[0] || !loads[1] || loads[0]->type != loads[1]->type)
        return "it is not a sum of products of two stored tensors of one float type";
    if (!target_has_gemm_for(schedule->target, loads[0]->type))
        return "it has no such operands on this card";
    if (stage->body != expr_cast(stage->type, sum) ||
        (stage->type != sum->type && stage->type != loads[0]->type))
        return "it does more than sum; use `rewrite separate_sum`, and schedule that stage";
    if (!layout_is_row_major(&schedule_of(schedule, stage)->layout))
        return "it is not stored row-major";
    const Expr *swapped[] = {loads[1], loads[0]};
    if (match_sides(schedule, stage, loads, out_gemm) || match_sides(schedule, stage, swapped, out_gemm))
        return NULL;
    return "its operands are not read as matrices with even steps";
}
