#include "compiler/given.h"

#include <string.h>

#include "compiler/graph/print.h"

static void add_unless_beaten(Arena *arena, ScheduleBlocks candidates, ScheduleBlocks *blocks)
{
    int earlier_count = blocks->count;
    FOR_EACH (candidate, candidates) {
        bool is_beaten = false;
        for (int i = 0; i < earlier_count; i++)
            is_beaten |= strcmp(blocks->items[i].stage, candidate->stage) == 0;
        if (!is_beaten)
            LIST_PUSH(arena, *blocks, *candidate);
    }
}

static Status add_file(Graph *graph, const SourceFile *file, const char *target, ScheduleBlocks *blocks)
{
    ScheduleBlocks found = {0};
    TRY(lang_read_schedules(graph, file, target, &found));
    add_unless_beaten(graph->arena, found, blocks);
    return OK;
}

/* A model need not use every output of an op, and the stages behind the others are gone. And an op's blocks
 * were read for its own node's target. */
static ScheduleBlocks those_that_apply(const Graph *graph, const char *target, ScheduleBlocks blocks)
{
    bool *is_dropped = NEW_ARRAY(graph->arena, bool, graph->stage_ids);
    memset(is_dropped, true, (size_t)graph->stage_ids);
    FOR_EACH (stage, graph->stages)
        is_dropped[(*stage)->id] = false;
    ScheduleBlocks kept = {0};
    FOR_EACH (block, blocks) {
        const Stage *stage = graph_find(graph, block->stage);
        bool applies = stage && !is_dropped[stage->id] &&
                       (!graph->node_targets || strcmp(graph->node_targets[stage->node], target) == 0);
        FOR_EACH (directive, block->directives) {
            stage = directive_names_stage(directive) ? graph_find(graph, directive->names.items[0]) : NULL;
            applies &= !stage || !is_dropped[stage->id];
        }
        if (applies)
            LIST_PUSH(graph->arena, kept, *block);
    }
    return kept;
}

OpSchedules given_sources(Arena *arena, const CompileRequest *request, const char *target)
{
    OpSchedules schedules = {.target = target};
    if (request->schedule.size)
        LIST_PUSH(arena, schedules.sources, (ScheduleSource){.file = &request->schedule});
    FOR_EACH (stored, request->stored_schedules)
        LIST_PUSH(arena, schedules.sources, (ScheduleSource){.file = &stored->file, .reach = stored});
    return schedules;
}

Status given_blocks(Graph *graph, const CompileRequest *request, const OpSchedules *of_ops,
                    const char *target, ScheduleBlocks *out_blocks)
{
    /* Differentiation gives stages new readers and takes their sums out, which no stored block foresaw. */
    if (graph->is_differentiated)
        return request->schedule.size ? add_file(graph, &request->schedule, target, out_blocks) : OK;
    FOR_EACH (source, of_ops->sources) {
        if (!source->reach || source->reach->is_for_function)
            TRY(add_file(graph, source->file, target, out_blocks));
        add_unless_beaten(graph->arena, those_that_apply(graph, target, source->of_ops), out_blocks);
    }
    if (request->call.kind == FUNCTION_OP)
        TRY(add_file(graph, &request->call.file, target, out_blocks));
    add_unless_beaten(graph->arena, those_that_apply(graph, target, of_ops->own), out_blocks);
    return OK;
}

Status given_print_hint(const CompileRequest *request, Text *text)
{
    Names named = {0};
    if (request->schedule.size)
        TRY(lang_list_scheduled(text->arena, &request->schedule, &named));
    FOR_EACH (callee, request->call.callees)
        if (names_contain(named, callee->name))
            return OK;
    if (named.count == 0 || names_contain(named, request->call.name))
        return OK;
    text_format(text, "# The request's schedule is ignored: it has no block for ");
    name_print(text, request->call.name);
    FOR_EACH (name, named) {
        text_format(text, "%s", name == named.items ? ", only for " : ", ");
        name_print(text, *name);
    }
    text_format(text, "\n");
    return OK;
}
