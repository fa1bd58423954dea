/* The trial import that onnx/fixed_batch.h describes. */
#include "compiler/training/first_axis.h"

#include <inttypes.h>

#include "compiler/graph/rows.h"
#include "compiler/onnx/onnx.h"

static FunctionCall as_batch(Arena *arena, FunctionCall call, int64_t rows)
{
    Tensor *inputs = arena_copy(arena, call.inputs, (size_t)call.input_count * sizeof *inputs);
    for (int i = 0; i < call.input_count; i++) {
        inputs[i].shape[0] = rows;
        call.batched = call.batched << 1 | 1;
    }
    call.inputs = inputs;
    return call;
}

/* Consumes `obstacle`. */
static Status refuse_rows(const Parameter *input, int64_t rows, Status obstacle)
{
    if (!obstacle)
        return OK;
    Status refusal = status_error(STATUS_INVALID_ARGUMENT,
                                  "input \"%s\" takes only batches of %" PRId64 ", and this one has %" PRId64
                                  " rows; export the model with a dynamic first axis (%s)",
                                  input->name, declared_rows(input), rows, status_message(obstacle));
    status_free(obstacle);
    return refusal;
}

/* As in inference, in a graph of its own. The proof covers any fewer rows than it is made with. */
static Status try_rows(const Graph *real, const FunctionCall *call, const Parameter *input, int64_t rows,
                       FixedBatch *fixed)
{
    int64_t most_rows = rows > fixed->declared_rows ? rows : fixed->declared_rows;
    FunctionCall batch = as_batch(real->arena, *call, most_rows);
    Graph *graph = graph_new(real->arena, real->name);
    graph->is_differentiated = true;
    graph->kernel_target = real->kernel_target;
    fixed->rows = graph_batch(graph, most_rows);
    Status failure = onnx_import_learning(graph, &batch, &(OpSchedules){.target = real->kernel_target},
                                          &(Learning){.fixed_batch = fixed});
    if (failure)
        return status_code(failure) == STATUS_INVALID_ARGUMENT ? refuse_rows(input, rows, failure) : failure;
    graph->outputs.count = 1;
    return refuse_rows(input, rows, graph_prove_rows(graph, batch.batched));
}

Status first_axis_free(const Graph *graph, const FunctionCall *call, Learning *learning)
{
    Signature signature = {0};
    TRY(onnx_describe(graph->arena, call->file, &signature));
    int64_t rows = graph_value(learning->rows);
    FOR_EACH (input, signature.inputs) {
        if (declared_rows(input) <= 0 || declared_rows(input) == rows)
            continue;
        FixedBatch *fixed = learning->fixed_batch = NEW(graph->arena, FixedBatch);
        *fixed = (FixedBatch){declared_rows(input), .is_trial = true};
        TRY(try_rows(graph, call, input, rows, fixed));
        fixed->is_trial = false;
        fixed->rows = learning->rows;
        break;
    }
    return OK;
}
