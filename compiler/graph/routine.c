#include "compiler/graph/routine.h"

#include "compiler/graph/print.h"
#include "compiler/graph/routines/routines.h"
#include "compiler/graph/walk.h"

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

const char *routine_noun(const RoutineCall *call)
{
    return call->procedure ? "a routine" : "a hand-written kernel";
}

static void print_tensors(Text *text, RoutineTensors tensors)
{
    FOR_EACH (tensor, tensors) {
        text_format(text, "%s", tensor == tensors.items ? "" : ", ");
        name_print(text, tensor->stage->name);
    }
}

static void print_update(Text *text, Stage *result, const Scatter *scatter)
{
    text_format(text, ": %s %s= %s", expr_string(expr_load(result, scatter->position)),
                scatter->combines ? expr_spelling(scatter->combiner) : "", expr_string(scatter->value));
}

void routine_print(Text *text, const RoutineCall *call)
{
    text_format(text, "  ");
    print_tensors(text, call->results);
    text_format(text, " = %s %s(", call->procedure ? "routine" : "kernel", call->name);
    print_tensors(text, call->operands);
    text_format(text, ")");
    if (call->procedure && call->procedure->scatter)
        print_update(text, call->procedure->stages.items[0], call->procedure->scatter);
    text_format(text, "\n");
}

Stages stage_list_reads(Arena *arena, const Stage *stage)
{
    Stages reads = {0};
    Exprs loads = stage->body ? expr_find(stage->body, EXPR_LOAD) : (Exprs){0};
    FOR_EACH (load, loads)
        LIST_PUSH(arena, reads, (*load)->stage);
    if (stage->call)
        FOR_EACH (operand, stage->call->operands)
            LIST_PUSH(arena, reads, operand->stage);
    return reads;
}
