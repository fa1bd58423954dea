#include "compiler/gradient/outputs.h"

#include "compiler/gradient/differentiate.h"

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
    TRY(graph_differentiate(graph, graph->outputs.items[0].stage, wanted, gradients));
    for (int i = 0; i < wanted.count; i++) {
        /* It is rounded to the input's type only here. Nothing else reads it. */
        gradients[i]->type = wanted.items[i]->type;
        gradients[i]->body = expr_cast(gradients[i]->type, gradients[i]->body);
        graph_output(graph, arena_format(graph->arena, "%s" GRADIENT_SUFFIX, names.items[i]), gradients[i]);
    }
    return OK;
}
