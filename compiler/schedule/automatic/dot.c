#include "compiler/schedule/automatic/dot.h"

#include "compiler/graph/walk.h"
#include "compiler/plan/instruction.h"
#include "compiler/schedule/rewrites/quantized.h"

/* The panel has to be packed, which is free for weights. */
static bool pays(Schedule *schedule, const Stage *stage, const Contraction *contraction)
{
    enum { REUSE_THAT_PAYS = 4 };
    double reuse = 1;
    for (int axis = 0; axis < stage->rank; axis++)
        reuse *= contraction->is_row[axis] ? estimate(stage->shape[axis]) : 1;
    return contraction->is_dense && contraction->panel->stage != contraction->other->stage &&
           (schedule_of(schedule, contraction->panel->stage)->is_prepared || reuse >= REUSE_THAT_PAYS);
}

/* The load that stands for a factor, unless somebody has scheduled a stage that the rewrite would bypass. */
static const Expr *load_of(Schedule *schedule, const Quantized *factor)
{
    const Expr *load = factor->load ? factor->load : operand_load(factor->code);
    bool is_bypassed = factor->load && factor->load != factor->code;
    return is_bypassed && !schedule_of(schedule, load->stage)->is_automatic ? NULL : load;
}

bool choose_dot_operands(Schedule *schedule, StageSchedule *entry)
{
    Quantized factors[2];
    if (!find_quantized(schedule->graph, entry->stage, factors))
        return false;
    const Expr *sum = stage_reduction(entry->stage),
               *loads[] = {load_of(schedule, &factors[0]), load_of(schedule, &factors[1])};
    if (!loads[0] || !loads[1])
        return false;
    Stage bare = *entry->stage;
    bare.body =
        expr_reduce(EXPR_ADD, expr_mul(expr_cast(DTYPE_I32, loads[0]), expr_cast(DTYPE_I32, loads[1])),
                    sum->args + 1, sum->count - 1);
    bool are_bytes = dtype_size(factors[0].code->type) == 1 && dtype_size(factors[1].code->type) == 1;
    Contraction contraction;
    if (!find_contraction(schedule, &bare, &contraction) || !pays(schedule, &bare, &contraction))
        return false;
    for (InstructionId id = are_bytes ? INSTRUCTION_DOT_BYTES : INSTRUCTION_DOT_SHORTS;
         id <= INSTRUCTION_DOT_SHORTS; id++) {
        if (!target_has_instruction(schedule->target, id) ||
            !find_dot_variable(sum, loads, instructions[id].depth))
            continue;
        Writer writer = writer_start(schedule, entry);
        write_directive(&writer, DIRECTIVE_REWRITE,
                        id == INSTRUCTION_DOT_BYTES ? "byte_operands" : "short_operands", NULL);
        return true;
    }
    return false;
}

bool suits_dot(Schedule *schedule, const Stage *stage, const Contraction *contraction, InstructionId id)
{
    if (!target_has_instruction(schedule->target, id) || !pays(schedule, stage, contraction))
        return false;
    const Expr *loads[] = {contraction->panel, contraction->other},
               *var = find_dot_variable(stage_reduction(stage), loads, instructions[id].depth);
    return var && expr_is(expr_mod_by(var->extent, instructions[id].depth), 0);
}

/* The instruction that multiplies the operands just as they are stored, or NULL. */
static const Instruction *find_instruction(const Schedule *schedule, const Stage *stage,
                                           const Contraction *contraction)
{
    const Instruction *instruction =
        instruction_for(schedule->target, contraction->panel->type, contraction->other->type);
    const Expr *product = stage_reduction(stage)->args[0];
    if (!instruction || !contraction->is_dense || product->type != instruction->result)
        return NULL;
    bool are_bare = product->args[0]->kind == EXPR_CAST && product->args[0]->args[0]->kind == EXPR_LOAD &&
                    product->args[1]->kind == EXPR_CAST && product->args[1]->args[0]->kind == EXPR_LOAD;
    return are_bare ? instruction : NULL;
}

static bool lies_in_words(Schedule *schedule, const Expr *load, const Expr *var, int depth)
{
    int64_t step = 0;
    return expr_is(expr_mod_by(var->extent, depth), 0) && expr_uses(load, var) &&
           lane_step(schedule_address(schedule, load), var, depth, &step) && step == 1;
}

/* The longest variable of the sum that both operands could be laid out for, or NULL. */
static const Expr *choose_variable(Schedule *schedule, const Stage *stage, const Contraction *contraction,
                                   int depth)
{
    const Expr *sum = stage_reduction(stage), *best = NULL;
    for (int i = 1; i < sum->count; i++) {
        const Expr *var = sum->args[i];
        int axis = axis_in_words(contraction->panel, var, depth);
        if (axis >= 0 && !expr_uses(contraction->panel->args[axis], stage->axes[contraction->vector_axis]) &&
            expr_is(expr_mod_by(var->extent, depth), 0) &&
            (lies_in_words(schedule, contraction->other, var, depth) ||
             axis_stepped_by(contraction->other, var) >= 0) &&
            (!best || var->range.high > best->range.high))
            best = var;
    }
    return best;
}

static bool is_summed(const Expr *sum, const Expr *index)
{
    for (int i = 1; i < sum->count; i++)
        if (expr_uses(index, sum->args[i]))
            return true;
    return false;
}

/* The order in which the loops walk it: the tile of columns, the steps, and then each column's terms. */
static Layout panel_layout(const Stage *stage, const Contraction *contraction, int terms_axis, int width,
                           int depth)
{
    const Expr *load = contraction->panel, *column = stage->axes[contraction->vector_axis];
    int columns_axis = axis_stepped_by(load, column);
    bool is_tiled = axis_in_words(load, column, width) >= 0;
    Layout layout = {0};
    for (int summed = 0; summed < 2; summed++) {
        if (summed && is_tiled)
            layout_append(&layout, columns_axis, TERM_QUOTIENT, width);
        for (int axis = 0; axis < load->count; axis++)
            if (axis != columns_axis && axis != terms_axis &&
                is_summed(stage_reduction(stage), load->args[axis]) == summed)
                layout_append(&layout, axis, TERM_WHOLE, 0);
    }
    layout_append(&layout, terms_axis, TERM_QUOTIENT, depth);
    layout_append(&layout, columns_axis, is_tiled ? TERM_REMAINDER : TERM_WHOLE, width);
    layout_append(&layout, terms_axis, TERM_REMAINDER, depth);
    return layout;
}

static Layout layout_ending_with(int rank, int last)
{
    Layout layout = {0};
    for (int axis = 0; axis < rank; axis++)
        if (axis != last)
            layout_append(&layout, axis, TERM_WHOLE, 0);
    layout_append(&layout, last, TERM_WHOLE, 0);
    return layout;
}

bool write_dot_layouts(Schedule *schedule, Writer *writer, const Contraction *contraction, int width)
{
    const Stage *stage = writer->entry->stage;
    const Instruction *instruction = find_instruction(schedule, stage, contraction);
    const Expr *var = instruction && pays(schedule, stage, contraction)
                          ? choose_variable(schedule, stage, contraction, instruction->depth)
                          : NULL;
    if (!var)
        return false;
    int terms_axis = axis_in_words(contraction->panel, var, instruction->depth);
    Layout layout = panel_layout(stage, contraction, terms_axis, width, instruction->depth);
    write_layout(writer, contraction->panel->stage, &layout);
    const Expr *other = contraction->other;
    if (!lies_in_words(schedule, other, var, instruction->depth)) {
        layout = layout_ending_with(other->count, axis_stepped_by(other, var));
        write_layout(writer, other->stage, &layout);
    }
    return true;
}

/* The place among the writer's variables of the one that both operands are laid out for, or -1. */
static int find_steps(Schedule *schedule, const Writer *writer, const Contraction *contraction, int depth)
{
    for (int place = writer->entry->stage->rank; place < writer->vars.count; place++)
        if (lies_in_words(schedule, contraction->panel, writer->vars.items[place], depth) &&
            lies_in_words(schedule, contraction->other, writer->vars.items[place], depth))
            return place;
    return -1;
}

static void add_loop(const Writer *writer, DotSums *sums, const char *name, double turns)
{
    sums->first_turns = sums->loops.count ? sums->first_turns : turns;
    LIST_PUSH(writer->arena, sums->loops, name);
}

bool write_dot_sums(Schedule *schedule, Writer *writer, const Contraction *contraction, const char *columns,
                    DotSums *out_sums)
{
    const Stage *stage = writer->entry->stage;
    const Instruction *instruction = find_instruction(schedule, stage, contraction);
    int steps = instruction ? find_steps(schedule, writer, contraction, instruction->depth) : -1;
    if (steps < 0)
        return false;
    *out_sums = (DotSums){.terms = instruction->depth};
    for (int place = stage->rank; place < writer->vars.count; place++)
        if (place != steps)
            add_loop(writer, out_sums, writer->loops.items[place],
                     estimate(writer->vars.items[place]->extent));
    /* The terms come off first, so that a short last block is tested for by whole steps. */
    const Expr *var = writer->vars.items[steps];
    Halves halves =
        write_split(writer, DIRECTIVE_SPLIT, writer->loops.items[steps], instruction->depth, "step", "term");
    const char *step = halves.outer;
    SumLoops order = contraction_sum_order(schedule, stage, contraction);
    FOR_EACH (loop, order) {
        if (loop->var != var || loop->kind != TERM_QUOTIENT || loop->factor <= instruction->depth)
            continue;
        Halves blocks =
            write_split(writer, DIRECTIVE_SPLIT, step, loop->factor / instruction->depth, "block", "in");
        add_loop(writer, out_sums, blocks.outer, estimate(expr_ceil_div_by(var->extent, loop->factor)));
        step = blocks.inner;
    }
    add_loop(writer, out_sums, step, estimate(var->extent) / instruction->depth);
    write_directive(writer, DIRECTIVE_TENSORIZE, columns, halves.inner, instruction->name, NULL);
    return true;
}
