#include "compiler/onnx/onnx.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/onnx/learning.h"
#include "compiler/onnx/model/model.h"
#include "compiler/onnx/parts.h"
#include "compiler/onnx/sequence.h"
#include "compiler/onnx/subgraph.h"

static Stage **stage_named(const OnnxModel *model, const char *name)
{
    return &scope_find(&model->scope, name)->stage;
}

static bool parameter_accepts(const Parameter *parameter, const Tensor *tensor)
{
    if (tensor->type != parameter->type || (parameter->rank != ANY_RANK && parameter->rank != tensor->rank))
        return false;
    for (int axis = 0; axis < parameter->rank; axis++)
        if (parameter->shape[axis] != ANY_SIZE && parameter->shape[axis] != tensor->shape[axis])
            return false;
    return tensor_bytes(tensor) >= 0;
}

static Status wrong_input(const Graph *graph, const Parameter *parameter, const Tensor *tensor)
{
    Text text = {.arena = graph->arena};
    text_format(&text, "expected %s[%s", dtype_name(parameter->type),
                parameter->rank == ANY_RANK ? "..." : "");
    for (int axis = 0; axis < parameter->rank; axis++) {
        text_format(&text, "%s", axis ? ", " : "");
        if (parameter->shape[axis] != ANY_SIZE)
            text_format(&text, "%" PRId64, parameter->shape[axis]);
        else
            text_format(&text, "%s", parameter->size_names[axis] ? parameter->size_names[axis] : "?");
    }
    text_format(&text, "], got ");
    tensor_print_type(&text, tensor);
    return status_error(STATUS_INVALID_ARGUMENT, "input \"%s\" of %s: %s", parameter->name, graph->name,
                        text_string(&text));
}

/* For a schedule's `when`. Axes that share a name may differ, and then it means the first. */
static void name_size(Graph *graph, const char *name, const Expr *size)
{
    bool is_new = name != NULL;
    FOR_EACH (named, graph->sizes)
        is_new = is_new && strcmp(named->name, name) != 0;
    if (is_new)
        LIST_PUSH(graph->arena, graph->sizes, (NamedSize){name, size});
}

static const Expr *size_of_axis(Graph *graph, const Parameter *parameter, const Tensor *tensor, int axis)
{
    bool is_fixed = parameter->rank != ANY_RANK && parameter->shape[axis] != ANY_SIZE;
    return is_fixed ? expr_index(graph->pool, tensor->shape[axis])
                    : graph_dim(graph, parameter->size_names[axis], tensor->shape[axis]);
}

/* `rows` is NULL, or stands for the first size whatever is declared. */
static Status import_input(Graph *graph, const OnnxModel *model, Parameter *parameter, Tensor tensor,
                           const Expr *rows)
{
    if (rows)
        parameter->shape[0] = ANY_SIZE;
    if (!parameter_accepts(parameter, &tensor))
        return wrong_input(graph, parameter, &tensor);
    const Expr *shape[MAX_RANK];
    for (int axis = 0; axis < tensor.rank; axis++) {
        shape[axis] = rows && axis == 0 ? rows : size_of_axis(graph, parameter, &tensor, axis);
        name_size(graph, parameter->size_names[axis], shape[axis]);
    }
    tensor.name = parameter->name;
    if (tensor_bytes(&tensor) > SMALL_TENSOR_BYTES)
        tensor.data = NULL;
    *stage_named(model, parameter->name) = graph_input(graph, &tensor, shape, NULL);
    return OK;
}

static Status import_inputs(Graph *graph, const OnnxModel *model, const FunctionCall *call,
                            const FixedBatch *fixed)
{
    const Signature *signature = &model->signature;
    int count = call->input_count - call->carried_count;
    if (count != signature->inputs.count)
        return status_error(STATUS_INVALID_ARGUMENT, "%s: expected %d inputs, got %d", graph->name,
                            signature->inputs.count, count);
    for (int i = 0; i < count; i++) {
        Parameter *parameter = &signature->inputs.items[i];
        const Expr *rows =
            input_set_has(call->batched, i) ? graph_batch(graph, call->inputs[i].shape[0]) : NULL;
        if (fixed && declared_rows(parameter) == fixed->declared_rows)
            rows = fixed->rows;
        TRY(import_input(graph, model, parameter, call->inputs[i], rows));
    }
    return OK;
}

static Status import_outputs(Graph *graph, const OnnxModel *model)
{
    FOR_EACH (output, model->signature.outputs) {
        Stage *stage = *stage_named(model, output->name);
        if (sequence_items(stage))
            return node_lacks("outputs that are not tensors, as \"%s\" is", output->name);
        if (!output->any_type && stage->type != output->type)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "output \"%s\" is declared as %s, but its node gives %s", output->name,
                                dtype_name(output->type), dtype_name(stage->type));
        graph_output(graph, output->name, stage);
    }
    return OK;
}

Status onnx_describe(Arena *arena, SourceFile file, Signature *out_signature)
{
    OnnxModel model = {0};
    Status failure = onnx_model_read(arena, file, &model);
    if (failure && !(model.lacks && model.signature.calls.count))
        return status_context(failure, "%s", file.name);
    *out_signature =
        failure ? (Signature){.calls = model.signature.calls, .lacks = model.lacks} : model.signature;
    status_free(failure);
    return OK;
}

Status onnx_list_nodes(Arena *arena, const FunctionCall *call, NodeNames *out_nodes)
{
    OnnxModel model = {0};
    TRY(status_context(onnx_model_read(arena, call->file, &model), "%s", call->name));
    for (size_t i = 0; i < model.graph->n_nodes; i++) {
        const Onnx__Node *node = model.graph->nodes[i];
        Names outputs = {.items = (const char **)node->outputs, .count = (int)node->n_outputs};
        LIST_PUSH(arena, *out_nodes, (NodeName){onnx_node_name(node), outputs});
    }
    return OK;
}

static Status import_body(Parts *parts, OnnxModel *model, const FunctionCall *call, OpSchedules *schedules,
                          Learning *learning)
{
    Graph *graph = parts->graph;
    Importer importer = {.callees = call->callees, .schedules = schedules, .learning = learning};
    importer.common = (Node){.graph = graph,
                             .arena = graph->arena,
                             .pool = graph->pool,
                             .evaluated = &(ExprMap){.arena = graph->arena},
                             .parts = parts,
                             .importer = &importer,
                             .file = model->file,
                             .opset = model->opset};
    FOR_EACH (tensor, model->initializers) {
        Stage *weight = *stage_named(model, tensor->name) = graph_constant(graph, tensor);
        weight->is_opaque = names_contain(call->gradients, tensor->name); /* or its uses would fold away */
    }
    if (learning)
        FOR_EACH (substitute, learning->substitutes)
            *stage_named(model, substitute->name) = substitute->input;
    TRY(importer_add_nodes(&importer, &model->scope));
    return import_outputs(graph, model);
}

static Status import_model(Graph *graph, const FunctionCall *call, OpSchedules *schedules, Learning *learning,
                           Part *out_part)
{
    OnnxModel model = {0};
    TRY(status_context(onnx_model_read(graph->arena, call->file, &model), "%s", graph->name));
    TRY(import_inputs(graph, &model, call, learning ? learning->fixed_batch : NULL));
    Parts parts = parts_start(graph, call);
    Status outcome = import_body(&parts, &model, call, schedules, learning);
    TRY(status_context(parts_finish(&parts, outcome), "%s", graph->name));
    *out_part = parts.part;
    return OK;
}

Status onnx_import(Graph *graph, const FunctionCall *call, OpSchedules *schedules, Part *out_part)
{
    return import_model(graph, call, schedules, NULL, out_part);
}

Status onnx_import_learning(Graph *graph, const FunctionCall *call, OpSchedules *schedules,
                            Learning *learning)
{
    Part part = {0};
    TRY(import_model(graph, call, schedules, learning, &part));
    if (part.kind != PART_LAST)
        return status_error(
            STATUS_UNIMPLEMENTED,
            "%s cannot be trained: it has long loops, or branches or sizes that depend on data or on weights",
            graph->name);
    return OK;
}
