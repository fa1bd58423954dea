#include "compiler/graph/routine.h"

#include "compiler/graph/print.h"

void graph_call(Graph *graph, RoutineCall *call)
{
    FOR_EACH (operand, call->operands)
        operand->stage->is_operand = true;
    FOR_EACH (result, call->results) {
        result->stage->kind = STAGE_RESULT;
        result->stage->call = call;
        LIST_PUSH(graph->arena, graph->stages, result->stage);
    }
}

bool routine_starts_at(Stages stages, Stage *const *item)
{
    return (*item)->call && (item == stages.items || item[-1]->call != (*item)->call);
}

static void print_tensors(Text *text, RoutineTensors tensors)
{
    FOR_EACH (tensor, tensors) {
        text_format(text, "%s", tensor == tensors.items ? "" : ", ");
        name_print(text, tensor->stage->name);
    }
}

void routine_print(Text *text, const RoutineCall *call)
{
    text_format(text, "  ");
    print_tensors(text, call->results);
    text_format(text, " = kernel %s(", call->name);
    print_tensors(text, call->operands);
    text_format(text, ")\n");
}
