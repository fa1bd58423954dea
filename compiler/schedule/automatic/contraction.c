#include "compiler/schedule/automatic/contraction.h"

#include <math.h>

#include "compiler/graph/indices/index.h"
#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/writer.h"

int axis_stepped_by(const Expr *load, const Expr *var)
{
    int found = -1;
    for (int axis = 0; axis < load->count; axis++) {
        int64_t step = 0;
        if (!expr_uses(load->args[axis], var))
            continue;
        if (found >= 0 || !index_step(load->args[axis], var, &step) || step != 1)
            return -1;
        found = axis;
    }
    return found;
}

bool lane_step(const Expr *index, const Expr *var, int lanes, int64_t *out_step)
{
    int64_t used_lanes = var->range.high < lanes ? var->range.high + 1 : lanes;
    const Expr *lane = expr_var("lane", expr_index(var->pool, used_lanes));
    const Expr *vector = expr_var("vector", expr_ceil_div_by(var->extent, lanes));
    return index_step(expr_replace(index, var, expr_add(expr_mul_by(vector, lanes), lane)), lane, out_step);
}

bool is_contiguous(Schedule *schedule, const Expr *load, const Expr *var)
{
    int64_t step = 0;
    return lane_step(schedule_address(schedule, load), var, schedule->target->vector_lanes, &step) &&
           step == 1;
}

const Expr *operand_load(const Expr *operand)
{
    while (operand->kind == EXPR_CAST ||
           (operand->count == 3 && operand->kind != EXPR_LOAD && operand->args[2]->kind == EXPR_CONSTANT))
        operand = operand->args[operand->kind == EXPR_CAST ? 0 : 1];
    return operand->kind == EXPR_LOAD ? operand : NULL;
}

/* A grouped convolution's input counts, if its groups are whole vectors. */
static bool is_uniform(const Expr *load, const Expr *var, int lanes)
{
    for (int axis = 0; axis < load->count; axis++) {
        int64_t step = 0;
        if (expr_uses(load->args[axis], var) && (!lane_step(load->args[axis], var, lanes, &step) || step))
            return false;
    }
    return true;
}

static bool uses_sum(const Expr *index, const Expr *reduction)
{
    for (int i = 1; i < reduction->count; i++)
        if (expr_uses(index, reduction->args[i]))
            return true;
    return false;
}

/* The time to transpose a large input into panels, as a multiple of the time that they are then used for. */
static double cost_of_transposing(Schedule *schedule, const Expr *panel, const Expr *var, double reuse)
{
    enum { CYCLES_FOR_AN_ELEMENT = 3 };
    const Target *target = schedule->target;
    if (panel->stage->kind != STAGE_INPUT || is_contiguous(schedule, panel, var) ||
        estimate_count(panel->stage) * dtype_size(panel->type) < target->l2_bytes)
        return 0;
    return CYCLES_FOR_AN_ELEMENT * 2.0 * target->vector_lanes / reuse;
}

/* How well an axis would do as the vector axis, or 0. Fills in all that follows from the choice. */
static double rate_choice(Schedule *schedule, const Stage *stage, Contraction *choice)
{
    const Expr *var = stage->axes[choice->vector_axis];
    int lanes = schedule->target->vector_lanes, stepped = axis_stepped_by(choice->panel, var);
    if (stepped < 0)
        return 0;
    choice->is_dense = is_uniform(choice->other, var, lanes);
    int panel_axes = 0;
    double reuse = 1, extent = estimate(var->extent);
    for (int axis = 0; axis < stage->rank; axis++) {
        choice->is_row[axis] = !expr_uses(choice->panel, stage->axes[axis]);
        panel_axes += !choice->is_row[axis];
        reuse *= choice->is_row[axis] ? estimate(stage->shape[axis]) : 1;
    }
    bool is_free_to_pack = schedule_of(schedule, choice->panel->stage)->is_prepared;
    bool is_worth_packing = is_free_to_pack || reuse >= 4;
    if (!is_worth_packing && (!choice->is_dense || !is_contiguous(schedule, choice->panel, var)))
        return 0;
    if (!choice->is_dense && reuse < 2)
        return 0;
    double rating = extent / (ceil(extent / lanes) * lanes) + choice->vector_axis * 1e-3;
    rating *= is_free_to_pack ? 2 : 1 / (1 + cost_of_transposing(schedule, choice->panel, var, reuse));
    rating *= panel_axes == 1 ? 1.05 : 1;
    rating *= uses_sum(choice->panel->args[stepped], stage_reduction(stage)) ? 1 : 1.5;
    if (choice->is_dense)
        return rating * 1.2;
    return axis_stepped_by(choice->other, var) < 0 ? rating / 4 : rating;
}

bool find_operands(const Stage *stage, const Expr *out_loads[2])
{
    const Expr *reduction = stage_reduction(stage);
    if (!reduction || reduction->combiner != EXPR_ADD || reduction->args[0]->kind != EXPR_MUL)
        return false;
    for (int side = 0; side < 2; side++)
        out_loads[side] = operand_load(reduction->args[0]->args[side]);
    return out_loads[0] && out_loads[1];
}

bool find_contraction(Schedule *schedule, const Stage *stage, Contraction *out_contraction)
{
    const Expr *loads[2];
    if (!find_operands(stage, loads))
        return false;
    double best = 0;
    for (int axis = 0; axis < stage->rank; axis++) {
        for (int side = 0; side < 2; side++) {
            Contraction choice = {.panel = loads[side], .other = loads[1 - side], .vector_axis = axis};
            double rating = rate_choice(schedule, stage, &choice);
            if (rating > best) {
                best = rating;
                *out_contraction = choice;
            }
        }
    }
    return best > 0;
}

/* The size of the blocks that `var` walks through in an address, or 0. */
static int64_t block_walked(const Expr *address, const Expr *var)
{
    Exprs remainders = expr_find(address, EXPR_MOD);
    FOR_EACH (remainder, remainders) {
        const Expr *size = (*remainder)->args[1];
        if (size->kind == EXPR_CONSTANT && size->value.integer > 1 && size->value.integer <= MAX_FACTOR &&
            expr_uses((*remainder)->args[0], var))
            return size->value.integer;
    }
    return 0;
}

bool is_window(const Stage *stage, const Expr *load, const Expr *var)
{
    for (int index = 0; index < load->count; index++)
        for (int axis = 0; axis < stage->rank; axis++)
            if (expr_uses(load->args[index], var) && axis_stepped_by(load, var) == index &&
                expr_uses(load->args[index], stage->axes[axis]))
                return true;
    return false;
}

/* How well a variable would do as the innermost of the sum, or 0. A window's would be short, and stride. */
static int rate_innermost(const Stage *stage, const Contraction *contraction, const Expr *address,
                          const Expr *var)
{
    enum { FEW_CHANNELS = 8 };
    int64_t step = 0;
    if (block_walked(address, var))
        return 3;
    if (!contraction->is_dense || var->range.high == 0 || is_window(stage, contraction->other, var))
        return 0;
    return index_step(address, var, &step) && step == 1 ? 2 : var->range.high < FEW_CHANNELS;
}

SumLoops contraction_sum_order(Schedule *schedule, const Stage *stage, const Contraction *contraction)
{
    const Expr *reduction = stage_reduction(stage), *address = schedule_address(schedule, contraction->other);
    const Expr *innermost = NULL;
    for (int i = 1, best = 0; i < reduction->count; i++) {
        int rating = rate_innermost(stage, contraction, address, reduction->args[i]);
        innermost = rating > best ? reduction->args[i] : innermost;
        best = rating > best ? rating : best;
    }
    int64_t block = innermost ? block_walked(address, innermost) : 0;
    SumLoops order = {0};
    for (int i = 1; i < reduction->count; i++) {
        if (reduction->args[i] != innermost)
            LIST_PUSH(schedule->graph->arena, order, (SumLoop){reduction->args[i], TERM_WHOLE, 0});
        else if (block)
            LIST_PUSH(schedule->graph->arena, order, (SumLoop){innermost, TERM_QUOTIENT, block});
    }
    if (innermost)
        LIST_PUSH(schedule->graph->arena, order,
                  (SumLoop){innermost, block ? TERM_REMAINDER : TERM_WHOLE, block});
    return order;
}
