/* Layouts. A contraction packs the operands that it reads as vectors, and stores its result in blocks along
 * its vector axis. Every other stage keeps the blocks of what it reads, so they stay in force from layer to
 * layer. */
#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/dot.h"
#include "compiler/schedule/automatic/loops.h"
#include "compiler/schedule/automatic/tile.h"
#include "compiler/schedule/automatic/transform.h"
#include "compiler/schedule/automatic/writer.h"

static bool stays_whole_in_blocks(const Schedule *schedule, const Expr *index, const Expr *var, int64_t block)
{
    int64_t step = 0;
    return lane_step(expr_mod_by(index, block), var, schedule->target->vector_lanes, &step) && step == 1;
}

/* The order in which the loops walk an operand: what a tile does not vary, then its block of `width` along
 * the vector axis, then what is summed over, and the block's elements last. */
static Layout panel_layout(const Schedule *schedule, const Expr *load, const Expr *var, int64_t width,
                           SumLoops sums)
{
    int stepped = axis_stepped_by(load, var);
    bool is_blocked = stays_whole_in_blocks(schedule, load->args[stepped], var, width),
         is_placed[MAX_RANK] = {0};
    Layout outer = {0}, summed = {0};
    FOR_EACH (loop, sums) {
        for (int axis = 0; axis < load->count; axis++) {
            bool is_exact = load->args[axis] == loop->var;
            if (axis != stepped && (is_exact || !is_placed[axis]) && expr_uses(load->args[axis], loop->var)) {
                layout_append(&summed, axis, is_exact ? loop->kind : TERM_WHOLE, loop->factor);
                is_placed[axis] = true;
            }
        }
    }
    for (int axis = 0; axis < load->count; axis++)
        if (!is_placed[axis] && (axis != stepped || is_blocked))
            layout_append(&outer, axis, axis == stepped ? TERM_QUOTIENT : TERM_WHOLE, width);
    for (int i = 0; i < summed.count; i++)
        outer.terms[outer.count++] = summed.terms[i];
    layout_append(&outer, stepped, is_blocked ? TERM_REMAINDER : TERM_WHOLE, width);
    return outer;
}

/* Weights are packed once, and an intermediate with no layout yet for nothing. Anything else costs a copy. */
static bool is_worth_packing(Schedule *schedule, const Stage *stage, const Expr *load, const Expr *var)
{
    enum { REUSE_THAT_PAYS = 32 };
    const StageSchedule *operand = schedule_of(schedule, load->stage);
    if (operand->is_prepared || !is_contiguous(schedule, load, var))
        return true;
    if (operand->has_layout || load->args[axis_stepped_by(load, var)]->depth > 2)
        return false;
    bool is_free = load->stage->kind == STAGE_COMPUTED && operand->readers.count == 1 &&
                   !graph_is_output(schedule->graph, load->stage);
    if (is_free || stays_in_first_cache(schedule->target, load->stage))
        return is_free;
    const Expr *uses = expr_index(stage->pool, 1);
    for (int axis = 0; axis < stage->rank; axis++)
        uses = expr_uses(load, stage->axes[axis]) ? uses : size_multiply(uses, stage->shape[axis]);
    return graph_decide(schedule->graph, expr_less_equal(expr_index(stage->pool, REUSE_THAT_PAYS), uses));
}

static void pack_operand(Schedule *schedule, Writer *writer, const Expr *load, const Expr *var, int64_t width,
                         SumLoops sums)
{
    const Stage *stage = writer->entry->stage;
    if (axis_stepped_by(load, var) < 0 || expr_loads_of(stage->body, load->stage).count > 1 ||
        !is_worth_packing(schedule, stage, load, var))
        return;
    Layout layout = panel_layout(schedule, load, var, width, sums);
    write_layout(writer, load->stage, &layout);
}

/* The axis that follows a blocked axis of something the stage reads, or -1. */
static int inherited_axis(Schedule *schedule, const Stage *stage)
{
    Exprs loads = expr_find(stage->body, EXPR_LOAD);
    FOR_EACH (load, loads) {
        const Layout *layout = &schedule_of(schedule, (*load)->stage)->layout;
        bool is_blocked = false;
        for (int term = layout->count < 2 ? 0 : layout->count - 2; term < layout->count; term++)
            is_blocked |= layout->terms[term].kind == TERM_REMAINDER;
        if (!is_blocked)
            continue;
        for (int axis = 0; axis < stage->rank; axis++)
            if (is_contiguous(schedule, *load, stage->axes[axis]))
                return axis;
    }
    return -1;
}

static bool feeds_contraction(Schedule *schedule, const StageSchedule *entry, Contraction *out_contraction)
{
    return entry->readers.count == 1 && find_contraction(schedule, entry->readers.items[0], out_contraction);
}

/* A reader that packs this stage would have to copy it if its layout were settled now. */
static bool will_be_packed(Schedule *schedule, const StageSchedule *entry)
{
    Contraction contraction;
    return feeds_contraction(schedule, entry, &contraction) && contraction.panel->stage == entry->stage;
}

/* Blocks begin at the stage that feeds the first convolution with enough channels. Gives the channels' axis,
 * or -1. */
static int convolved_axis(Schedule *schedule, const StageSchedule *entry)
{
    Contraction contraction;
    if (!feeds_contraction(schedule, entry, &contraction) || contraction.other->stage != entry->stage)
        return -1;
    const Stage *reader = entry->readers.items[0];
    const Expr *load = contraction.other, *reduction = stage_reduction(reader);
    int channels = -1;
    bool has_window = false;
    for (int i = 1; i < reduction->count; i++) {
        const Expr *var = reduction->args[i];
        if (is_window(reader, load, var))
            has_window = true;
        else if (estimate(var->extent) >= CHANNEL_BLOCK)
            channels = expr_position(load->args, load->count, var);
    }
    return has_window ? channels : -1;
}

static void block_result(Schedule *schedule, Writer *writer, int axis)
{
    const Stage *stage = writer->entry->stage;
    if (axis < 0 || graph_is_output(schedule->graph, stage) || will_be_packed(schedule, writer->entry))
        return;
    for (int later = axis + 1; later < stage->rank; later++) {
        if (stage->axes[later]->range.high > 0) {
            Layout layout = layout_blocked(stage->rank, axis, CHANNEL_BLOCK);
            write_layout(writer, stage, &layout);
            return;
        }
    }
}

/* Small groups of filters share a block, so that a reader that joins the groups again finds whole vectors. */
static bool block_groups(Schedule *schedule, Writer *writer, const Contraction *contraction)
{
    const Stage *stage = writer->entry->stage;
    int filters = contraction->vector_axis, groups = filters - 1;
    int64_t size = stage->shape[filters]->kind == EXPR_CONSTANT ? stage->shape[filters]->value.integer : 0;
    if (groups < 0 || size < 2 || size >= CHANNEL_BLOCK || CHANNEL_BLOCK % size ||
        contraction->is_row[groups] || filters == stage->rank - 1 ||
        graph_is_output(schedule->graph, stage) || will_be_packed(schedule, writer->entry))
        return false;
    Layout layout = {0};
    for (int axis = 0; axis < stage->rank; axis++)
        if (axis != filters)
            layout_append(&layout, axis, axis == groups ? TERM_QUOTIENT : TERM_WHOLE, CHANNEL_BLOCK / size);
    layout_append(&layout, groups, TERM_REMAINDER, CHANNEL_BLOCK / size);
    layout_append(&layout, filters, TERM_WHOLE, 0);
    write_layout(writer, stage, &layout);
    return true;
}

void choose_cpu_layouts(Schedule *schedule, StageSchedule *entry)
{
    const Stage *stage = entry->stage;
    Writer writer = writer_start(schedule, entry);
    Contraction contraction;
    Transform transform;
    if (!entry->is_prepared && find_transform(stage, &transform)) {
        write_transform_layouts(schedule, &writer, &transform);
        block_result(schedule, &writer, transform.vector_axis);
        return;
    }
    if (!find_contraction(schedule, stage, &contraction)) {
        int axis = inherited_axis(schedule, stage);
        block_result(schedule, &writer, axis >= 0 ? axis : convolved_axis(schedule, entry));
        return;
    }
    const Expr *var = stage->axes[contraction.vector_axis];
    SumLoops sums = contraction_sum_order(schedule, stage, &contraction);
    Tile tile = choose_tile(schedule, stage, &contraction);
    if (!block_groups(schedule, &writer, &contraction))
        block_result(schedule, &writer, contraction.vector_axis);
    if (write_dot_layouts(schedule, &writer, &contraction, tile.vectors * schedule->target->vector_lanes))
        return;
    pack_operand(
        schedule, &writer, contraction.panel, var,
        contraction.is_dense ? tile_width(schedule->target, stage, &contraction, tile) : CHANNEL_BLOCK, sums);
    if (!contraction.is_dense)
        pack_operand(schedule, &writer, contraction.other, var, CHANNEL_BLOCK, sums);
}
