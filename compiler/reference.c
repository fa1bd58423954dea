/* A function in several parts is run as segment/part.h describes, with what it carries in ordinary memory. */
#include "compiler/reference.h"

#include <string.h>

#include "compiler/given.h"
#include "compiler/graph/scalar.h"
#include "compiler/graph/verify.h"
#include "compiler/lang/lang.h"
#include "compiler/onnx/onnx.h"
#include "compiler/schedule/passes.h"

typedef struct {
    Arena arena; /* its name and data; empty for the call's own inputs */
    Tensor tensor;
    Text rows; /* the data of a stack */
} Held;

typedef LIST(Held *) HeldList;

typedef struct {
    int limit; /* its place among the inputs; the state follows */
    int state_count;
    HeldList stacks;
} OpenLoop;

typedef struct {
    Arena arena;
    const CompileRequest *request;
    ValueObserver observer;
    int64_t earlier_nodes;
    HeldList inputs; /* the call's, and then those that are carried */
    LIST(OpenLoop) loops;
} Reference;

static Held *hold(Tensor tensor)
{
    Arena arena = {0};
    Held *held = NEW(&arena, Held);
    *held = (Held){arena, tensor, .rows.arena = &held->arena};
    if (tensor.name)
        held->tensor.name = arena_duplicate(&held->arena, tensor.name);
    return held;
}

static void let_go(Held *held)
{
    Arena arena = held->arena;
    arena_free(&arena);
}

static void let_go_from(HeldList *list, int first)
{
    while (list->count > first)
        let_go(list->items[--list->count]);
}

static void carry(Reference *reference, const Tensor *output)
{
    Held *held = hold(*output);
    held->tensor.data = arena_copy(&held->arena, output->data, (size_t)tensor_bytes(output));
    LIST_PUSH(&reference->arena, reference->inputs, held);
}

/* ---- Loops ---- */

static OpenLoop *innermost_loop(const Reference *reference)
{
    return &reference->loops.items[reference->loops.count - 1];
}

static void close_loop_if_over(Reference *reference, bool is_stopped)
{
    const OpenLoop *loop = innermost_loop(reference);
    Held **limit = &reference->inputs.items[loop->limit];
    if (!is_stopped && scalar_read(DTYPE_I64, limit[1]->tensor.data, 0).integer <
                           scalar_read(DTYPE_I64, limit[0]->tensor.data, 0).integer)
        return;
    let_go(*limit);
    memmove(limit, limit + 1, (size_t)loop->state_count * sizeof(Held *));
    reference->inputs.count--;
    FOR_EACH (stack, loop->stacks)
        LIST_PUSH(&reference->arena, reference->inputs, *stack);
    reference->loops.count--;
}

static Status stack_row(Reference *reference, int place, const Tensor *row)
{
    HeldList *stacks = &innermost_loop(reference)->stacks;
    size_t shape_bytes = (size_t)row->rank * sizeof *row->shape;
    if (place == stacks->count) {
        LIST_PUSH(&reference->arena, *stacks,
                  hold((Tensor){.name = row->name, .type = row->type, .rank = row->rank + 1}));
        memcpy(stacks->items[place]->tensor.shape + 1, row->shape, shape_bytes);
    }
    Held *stack = stacks->items[place];
    if (stack->tensor.type != row->type || stack->tensor.rank != row->rank + 1 ||
        memcmp(stack->tensor.shape + 1, row->shape, shape_bytes) != 0)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "\"%s\": each turn of a loop must give rows of one shape", row->name);
    text_append(&stack->rows, row->data, (size_t)tensor_bytes(row));
    stack->tensor.data = stack->rows.data;
    stack->tensor.shape[0]++;
    return OK;
}

static Status end_turn(Reference *reference, Part part, const Tensor *outputs)
{
    int rows_end = part.outputs.count - part.has_condition;
    for (int i = part.state_count; i < rows_end; i++)
        TRY(stack_row(reference, i - part.state_count, &outputs[i]));
    let_go_from(&reference->inputs, innermost_loop(reference)->limit + 1);
    for (int i = 0; i < part.state_count; i++)
        carry(reference, &outputs[i]);
    close_loop_if_over(reference, part.has_condition && !*(const char *)outputs[rows_end].data);
    return OK;
}

/* ---- Parts ---- */

static Status take_outputs(Reference *reference, Part part, const Tensor *outputs)
{
    if (part.kind == PART_TURN)
        return end_turn(reference, part, outputs);
    for (int i = 0; i < part.outputs.count; i++)
        carry(reference, &outputs[i]);
    if (part.kind == PART_BEFORE_LOOP) {
        LIST_PUSH(
            &reference->arena, reference->loops,
            (OpenLoop){reference->inputs.count - part.state_count - 1, .state_count = part.state_count});
        close_loop_if_over(reference, false);
    }
    return OK;
}

static FunctionCall complete_call(Arena *arena, const Reference *reference)
{
    FunctionCall call = reference->request->call;
    Tensor *inputs = NEW_ARRAY(arena, Tensor, reference->inputs.count);
    for (int i = 0; i < reference->inputs.count; i++)
        inputs[i] = reference->inputs.items[i]->tensor;
    call.inputs = inputs;
    call.carried_count = reference->inputs.count - call.input_count;
    call.input_count = reference->inputs.count;
    return call;
}

static Status run_part(Arena *arena, Reference *reference, Part *part)
{
    FunctionCall call = complete_call(arena, reference);
    OpSchedules unused = given_sources(arena, reference->request, target_kind_name(TARGET_CPU));
    NodeValues values = {arena, .globs = reference->request->dump_globs};
    Graph *graph = graph_new(arena, call.name);
    graph->values = &values;
    TRY(call.kind == FUNCTION_ONNX ? onnx_import(graph, &call, &unused, part) : lang_import(graph, &call));
    settle_outputs(graph);
    if (reference->request->mixes_precision)
        round_operands(&(Schedule){.graph = graph, .target = &reference->request->target});
    TRY(graph_verify(graph));
    FOR_EACH (value, values.noted)
        value->label.order += reference->earlier_nodes;
    reference->earlier_nodes += values.node_count;
    Tensor *outputs = NEW_ARRAY(arena, Tensor, graph->outputs.count);
    TRY(graph_interpret_values(graph, call.inputs, reference->observer, outputs));
    return take_outputs(reference, *part, outputs);
}

Status reference_dump(const CompileRequest *request, ValueObserver observer)
{
    Reference reference = {.request = request, .observer = observer};
    for (int i = 0; i < request->call.input_count; i++)
        LIST_PUSH(&reference.arena, reference.inputs, hold(request->call.inputs[i]));
    Status status;
    Part part;
    do {
        Arena arena = {0};
        part = (Part){0};
        status = run_part(&arena, &reference, &part);
        arena_free(&arena);
    } while (!status && part.kind != PART_LAST);
    FOR_EACH (loop, reference.loops)
        let_go_from(&loop->stacks, 0);
    let_go_from(&reference.inputs, 0);
    arena_free(&reference.arena);
    return status;
}
