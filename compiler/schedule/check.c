/* Refuses given blocks that name no stage, or that hold what the target cannot do. */
#include "compiler/graph/routine.h"
#include "compiler/plan/instruction.h"
#include "compiler/schedule/gemm.h"

static Status check_binding(const StageSchedule *entry, const Directive *binding)
{
    FOR_EACH (earlier, entry->block.directives)
        if (earlier < binding && earlier->kind == DIRECTIVE_BIND &&
            strcmp(earlier->names.items[1], binding->names.items[1]) == 0)
            return source_error(binding->place, "\"%s\" is bound to %s already; fuse the two loops first",
                                earlier->names.items[0], binding->names.items[1]);
    if (directive_binding(binding).level == BOUND_TO_BLOCKS &&
        (entry->staging || schedule_find(entry, DIRECTIVE_COMPUTE_AT)))
        return source_error(binding->place,
                            "\"%s\" is computed inside one block, so it can only bind to threads",
                            entry->stage->name);
    return OK;
}

static Status check_call(const Target *target, const StageSchedule *entry, const Directive *call)
{
    const char *name = call->names.items[0];
    bool has_gemm = target->gpu.features & GPU_HAS_GEMM;
    if (!has_gemm || strcmp(name, GEMM_ROUTINE_NAME) != 0)
        return source_error(call->place, "this %s device has no routine \"%s\"%s",
                            target_kind_name(target->kind), name,
                            has_gemm ? " (it has " GEMM_ROUTINE_NAME ")" : "");
    FOR_EACH (other, entry->block.directives)
        if (other != call && other->kind != DIRECTIVE_REWRITE && other->kind != DIRECTIVE_COMPUTE_ROOT)
            return source_error(other->place, "%s computes all of \"%s\", so it has no loops to schedule",
                                name, entry->stage->name);
    return OK;
}

static Status check_instruction(const Schedule *schedule, const Directive *tensorize)
{
    const char *name = tensorize->names.items[tensorize->names.count - 1];
    if (instruction_named(schedule->target, name))
        return OK;
    Text known = {.arena = schedule->graph->arena};
    for (InstructionId id = 0; id < INSTRUCTION_COUNT; id++)
        if (target_has_instruction(schedule->target, id))
            text_format(&known, "%s%s", known.length ? ", " : "", instructions[id].name);
    return source_error(tensorize->place, "this %s device has no instruction \"%s\" (it has %s)",
                        target_kind_name(schedule->target->kind), name,
                        known.length ? text_string(&known) : "none");
}

static Status check_directive(const Schedule *schedule, const StageSchedule *entry,
                              const Directive *directive)
{
    const char *first = directive->names.count ? directive->names.items[0] : "";
    bool is_gpu = target_is_gpu(schedule->target);
    if (entry->staging && (entry->staging->in_shared || directive->kind == DIRECTIVE_BIND))
        return source_error(directive->place, "`stage` says which threads make the copy \"%s\"",
                            entry->stage->name);
    switch (directive->kind) {
    case DIRECTIVE_BIND:
        if (is_gpu)
            return check_binding(entry, directive);
        return source_error(directive->place, "a cpu has no blocks or threads to bind to; use `parallel %s`",
                            first);
    case DIRECTIVE_PARALLEL:
        if (is_gpu)
            return source_error(directive->place,
                                "a gpu runs loops in blocks and threads; use `bind %s to block.x`", first);
        break;
    case DIRECTIVE_TENSORIZE: return check_instruction(schedule, directive);
    case DIRECTIVE_CALL: return check_call(schedule->target, entry, directive);
    case DIRECTIVE_STAGE:
        if (!is_gpu && directive->in_shared)
            return source_error(directive->place, "a cpu has no shared memory; stage it `in local`");
        break;
    case DIRECTIVE_COMPUTE_AT:
        if (!graph_find(schedule->graph, first))
            return source_error(directive->place, "%s has no stage \"%s\"", schedule->graph->name, first);
        break;
    default: break;
    }
    bool shapes_graph = directive->kind == DIRECTIVE_REWRITE || directive->kind == DIRECTIVE_INLINE ||
                        directive->kind == DIRECTIVE_LAYOUT || directive->kind == DIRECTIVE_STAGE;
    if (entry->is_copy && shapes_graph)
        return source_error(directive->place,
                            "\"%s\" is a copy that another directive made; only its loops can be scheduled",
                            entry->stage->name);
    return OK;
}

static Status check_block(Schedule *schedule, const ScheduleBlock *block)
{
    Stage *stage = graph_find(schedule->graph, block->stage);
    if (stage && stage->call)
        return source_error(block->place, "%s computes \"%s\", so it has no schedule",
                            routine_noun(stage->call), block->stage);
    if (!stage && schedule_is_absent_helper(schedule->graph, block->stage))
        return OK;
    if (!stage || stage->kind != STAGE_COMPUTED)
        return source_error(block->place,
                            "%s computes no stage \"%s\"; `explain --stage schedule` lists them",
                            schedule->graph->name, block->stage);
    const StageSchedule *entry = schedule_of(schedule, stage);
    int placements = entry->staging != NULL;
    FOR_EACH (directive, entry->block.directives) {
        TRY(check_directive(schedule, entry, directive));
        DirectiveKind kind = directive->kind;
        placements +=
            kind == DIRECTIVE_INLINE || kind == DIRECTIVE_COMPUTE_AT || kind == DIRECTIVE_COMPUTE_ROOT;
        if (placements > 1)
            return source_error(directive->place, "where \"%s\" is computed has been said already",
                                stage->name);
        if (entry->is_inlined && kind != DIRECTIVE_INLINE && kind != DIRECTIVE_REWRITE)
            return source_error(directive->place,
                                "\"%s\" is inlined, so it has no loops or storage of its own", stage->name);
    }
    return OK;
}

Status schedule_check_blocks(Schedule *schedule)
{
    FOR_EACH (block, schedule->given)
        TRY(check_block(schedule, block));
    return OK;
}
