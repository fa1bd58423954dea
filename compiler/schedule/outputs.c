/* Settles which stages hold a function's outputs, and which are needed at all. */
#include "compiler/graph/routine.h"
#include "compiler/graph/walk.h"
#include "compiler/schedule/passes.h"

Stage *make_copy(Graph *graph, Stage *source, const char *name)
{
    const char *axis_names[MAX_RANK] = {0};
    /* An input's axes are named after their sizes, which as loops would read `for n < n`. */
    for (int axis = 0; source->kind != STAGE_INPUT && axis < source->rank; axis++)
        axis_names[axis] = source->axes[axis]->name;
    Stage *copy = graph_declare(graph, name, source->type, source->rank, source->shape, axis_names);
    copy->node = source->node;
    copy->outer_shape = source->outer_shape;
    copy->body = expr_load(source, copy->axes);
    return copy;
}

static void drop_unused(Graph *graph)
{
    bool *used = NEW_ARRAY(graph->arena, bool, graph->stage_ids);
    FOR_EACH (output, graph->outputs)
        used[output->stage->id] = true;
    if (graph->values)
        FOR_EACH (value, graph->values->noted)
            used[value->stage->id] = true;
    for (int i = graph->stages.count - 1; i >= 0; i--) {
        const Stage *stage = graph->stages.items[i];
        Exprs loads = used[stage->id] && stage->body ? expr_find(stage->body, EXPR_LOAD) : (Exprs){0};
        FOR_EACH (load, loads)
            used[(*load)->stage->id] = true;
        if (used[stage->id] && stage->call)
            FOR_EACH (operand, stage->call->operands)
                used[operand->stage->id] = true;
    }
    Stages kept = {0};
    FOR_EACH (stage, graph->stages)
        if (used[(*stage)->id] || (*stage)->kind == STAGE_INPUT)
            LIST_PUSH(graph->arena, kept, *stage);
    graph->stages = kept;
}

void settle_outputs(Graph *graph)
{
    FOR_EACH (output, graph->outputs) {
        bool is_shared = output->stage->kind == STAGE_INPUT || output->stage->kind == STAGE_CONSTANT;
        for (const GraphOutput *earlier = graph->outputs.items; earlier < output; earlier++)
            is_shared |= earlier->stage == output->stage;
        if (is_shared) {
            output->stage = make_copy(graph, output->stage, output->name);
            LIST_PUSH(graph->arena, graph->stages, output->stage);
        }
    }
    drop_unused(graph);
}
