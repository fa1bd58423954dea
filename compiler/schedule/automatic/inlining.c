/* Fusion: a stage is inlined wherever that repeats no arithmetic and keeps a contraction's operands plain. */
#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/automatic/contraction.h"
#include "compiler/schedule/automatic/gpu.h"
#include "compiler/schedule/automatic/transform.h"
#include "compiler/schedule/automatic/writer.h"

enum { MOST_FUSED_NODES = 400 };

typedef enum {
    FORM_VIEW,    /* one load, or none: a reshape, a transpose, a constant fill */
    FORM_PATCHED, /* loads chosen by position: padding, a concatenation */
    FORM_ARITHMETIC,
} Form;

static Form form_of(const Expr *body)
{
    if (body->kind == EXPR_LOAD) {
        for (int axis = 0; axis < body->count; axis++)
            if (body->args[axis]->has_loads)
                return FORM_ARITHMETIC;
        return FORM_VIEW;
    }
    if (body->kind == EXPR_CONSTANT || (body->is_index && !body->has_loads))
        return FORM_VIEW;
    bool is_patched = (body->kind == EXPR_SELECT || body->kind == EXPR_BLEND) && !body->args[0]->has_loads &&
                      !body->has_reduce && form_of(body->args[1]) != FORM_ARITHMETIC &&
                      form_of(body->args[2]) != FORM_ARITHMETIC;
    return is_patched ? FORM_PATCHED : FORM_ARITHMETIC;
}

static bool is_summed(const Stage *reader, const Stage *stage)
{
    const Expr *reduction = stage_reduction(reader);
    return reduction && expr_loads_of(reduction, stage).count;
}

static bool has_division(const Expr *expr)
{
    return expr_find(expr, EXPR_DIV).count || expr_find(expr, EXPR_MOD).count;
}

/* Whether the one reader computes each element once, and keeps the structure of a reduction. */
static bool is_read_once(const Stage *stage, const Stage *reader)
{
    Exprs loads = expr_loads_of(reader->body, stage);
    if (loads.count != 1)
        return false;
    const Expr *load = loads.items[0];
    if (!stage->body->has_reduce)
        return (is_summed(reader, stage) ? estimate_work(reader) : estimate_count(reader)) <=
               estimate_count(stage);
    for (int axis = 0; axis < load->count; axis++)
        if (load->args[axis]->has_loads)
            return false;
    return !reader->body->has_reduce && load->is_total && !has_division(load) &&
           stage_count(reader, stage->pool) == stage_count(stage, stage->pool);
}

/* A row whose length varies cannot be kept in shared memory, so the two passes over it each compute it. */
static bool is_cheaper_to_repeat(const StageSchedule *entry)
{
    const Stage *stage = entry->stage;
    return entry->readers.count == 2 && !stage->body->has_reduce && stage->rank > 0 &&
           stage->shape[stage->rank - 1]->kind != EXPR_CONSTANT &&
           expr_find(stage->body, EXPR_LOAD).count <= 2 &&
           (is_summed(entry->readers.items[0], stage) || is_summed(entry->readers.items[1], stage));
}

/* A tile's copy pads as it reads, so padding is welcome in an operand. */
static bool suits_gpu_reader(const StageSchedule *entry, Form form, const Stage *reader)
{
    const Stage *stage = entry->stage;
    Product product;
    bool is_operand = is_summed(reader, stage) && find_product(reader, &product);
    if (form == FORM_PATCHED)
        return !is_operand || operand_load(stage->body);
    return !is_operand && (entry->readers.count == 1 || is_cheaper_to_repeat(entry)) &&
           is_read_once(stage, reader);
}

/* A kernel is shaped around one reduction or one transform, which must keep its axes. */
static bool spoils_transform(const Stage *stage, const Stage *reader)
{
    Transform transform;
    bool is_shaped = reader->body->has_reduce || find_transform(reader, &transform);
    if (!find_transform(stage, &transform))
        return is_shaped && stage->body->has_reduce;
    Exprs loads = expr_loads_of(reader->body, stage);
    FOR_EACH (load, loads)
        for (int axis = 0; axis < stage->rank; axis++)
            is_shaped |= (*load)->args[axis]->count > 0;
    return is_shaped;
}

static bool suits_reader(Schedule *schedule, const StageSchedule *entry, Stage *reader)
{
    const Stage *stage = entry->stage;
    Form form = form_of(stage->body);
    int copies = expr_loads_of(reader->body, stage).count;
    if ((schedule->op_by_op && reader->node != stage->node) ||
        expr_count_nodes(reader->body) + copies * expr_count_nodes(stage->body) > MOST_FUSED_NODES ||
        stage_nests_too_deep(stage, reader))
        return false;
    const StageSchedule *host = schedule_of(schedule, reader);
    if (form == FORM_VIEW)
        return true;
    if (schedule_find(host, DIRECTIVE_CALL))
        return false;
    if (entry->is_prepared && !schedule_of(schedule, reader)->is_prepared)
        return false;
    if (target_is_gpu(schedule->target))
        return suits_gpu_reader(entry, form, reader);
    Contraction contraction;
    bool is_operand = is_summed(reader, stage) && find_contraction(schedule, reader, &contraction);
    Transform transform;
    if (form == FORM_PATCHED)
        return is_operand ? !contraction.is_dense : copies == 1 || !find_transform(reader, &transform);
    /* A padded copy can round as it goes, which saves a pass. */
    if (entry->rounds && stage->type == DTYPE_F32 && !reader->body->has_reduce && copies == 1)
        return true;
    /* A panel that one row reads once, as a decoder's query does its keys, would never repay its packing. */
    bool may_be_inlined = !is_operand || (contraction.is_dense && contraction.panel->stage == stage &&
                                          !stage->body->has_reduce);
    return may_be_inlined && entry->readers.count == 1 && is_read_once(stage, reader) &&
           !spoils_transform(stage, reader);
}

/* A block that somebody wrote may name this stage as a tensor or as a place. */
static bool is_named_by_given(const Schedule *schedule, const Stage *stage)
{
    FOR_EACH (block, schedule->given) {
        FOR_EACH (directive, block->directives) {
            if (directive_names_stage(directive) &&
                graph_find(schedule->graph, directive->names.items[0]) == stage)
                return true;
        }
    }
    return false;
}

void choose_inlining(Schedule *schedule, StageSchedule *entry)
{
    if (graph_why_stored(schedule->graph, entry->stage) || is_named_by_given(schedule, entry->stage) ||
        suits_vendor(schedule, entry->stage))
        return;
    FOR_EACH (reader, entry->readers)
        if (!suits_reader(schedule, entry, *reader))
            return;
    Writer writer = writer_start(schedule, entry);
    write_directive(&writer, DIRECTIVE_INLINE, NULL);
}
