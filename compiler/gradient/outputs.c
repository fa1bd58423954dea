#include "compiler/gradient/outputs.h"

#include "compiler/gradient/differentiate.h"
#include "compiler/graph/routine.h"

/* By id: the stages that `result` is made from. */
static const bool *find_sources(Graph *graph, const Stage *result)
{
    bool *is_source = NEW_ARRAY(graph->arena, bool, graph->stage_ids);
    is_source[result->id] = true;
    for (int i = graph->stages.count - 1; i >= 0; i--) {
        const Stage *stage = graph->stages.items[i];
        Stages reads = is_source[stage->id] ? stage_list_reads(graph->arena, stage) : (Stages){0};
        FOR_EACH (read, reads)
            is_source[(*read)->id] = true;
    }
    return is_source;
}

Status graph_output_gradients(Graph *graph, Names names)
{
    Stages wanted = {0};
    FOR_EACH (name, names) {
        Stage *stage = graph_find(graph, *name);
        if (!stage || (stage->kind != STAGE_INPUT && stage->kind != STAGE_CONSTANT))
            return status_error(STATUS_INVALID_ARGUMENT,
                                "there is no input or weight \"%s\" to take a gradient for", *name);
        LIST_PUSH(graph->arena, wanted, stage);
    }
    Stage **gradients = NEW_ARRAY(graph->arena, Stage *, wanted.count);
    GraphOutput first = graph->outputs.items[0];
    const bool *is_source = find_sources(graph, first.stage);
    TRY(graph_differentiate(graph, first.stage, wanted, gradients));
    for (int i = 0; i < wanted.count; i++) {
        if (is_source[wanted.items[i]->id] && gradients[i]->body->kind == EXPR_CONSTANT)
            return status_error(
                STATUS_INVALID_ARGUMENT,
                "there is no gradient for \"%s\": it reaches \"%s\" only through steps that have "
                "none, such as rounding, comparing or converting to an integer",
                names.items[i], first.name);
        /* It is rounded to the input's type only here. Nothing else reads it. */
        gradients[i]->type = wanted.items[i]->type;
        gradients[i]->body = expr_cast(gradients[i]->type, gradients[i]->body);
        graph_output(graph, arena_format(graph->arena, "%s" GRADIENT_SUFFIX, names.items[i]), gradients[i]);
    }
    return OK;
}
