#include "compiler/onnx/onnx.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/onnx/call.h"
#include "compiler/onnx/model.h"
#include "compiler/onnx/operator.h"

typedef struct {
    Graph *graph;
    OnnxModel model;
    Stage **stages; /* for each of the model's values */
    ExprMap evaluated;
    Callees callees;
    OpSchedules *schedules;
} Importer;

static Stage **stage_named(const Importer *importer, const char *name)
{
    return &importer->stages[onnx_model_find(&importer->model, name)];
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

static Status import_input(Importer *importer, Parameter *parameter, Tensor tensor, bool is_batched)
{
    Graph *graph = importer->graph;
    if (is_batched)
        parameter->shape[0] = ANY_SIZE;
    if (!parameter_accepts(parameter, &tensor))
        return wrong_input(graph, parameter, &tensor);
    const Expr *shape[MAX_RANK];
    for (int axis = 0; axis < tensor.rank; axis++) {
        shape[axis] = is_batched && axis == 0 ? graph_batch(graph, tensor.shape[0])
                                              : size_of_axis(graph, parameter, &tensor, axis);
        name_size(graph, parameter->size_names[axis], shape[axis]);
    }
    tensor.name = parameter->name;
    if (tensor_bytes(&tensor) > SMALL_TENSOR_BYTES)
        tensor.data = NULL;
    *stage_named(importer, parameter->name) = graph_input(graph, &tensor, shape, NULL);
    return OK;
}

static Status import_inputs(Importer *importer, const FunctionCall *call)
{
    const Signature *signature = &importer->model.signature;
    if (call->input_count != signature->inputs.count)
        return status_error(STATUS_INVALID_ARGUMENT, "%s: expected %d inputs, got %d", importer->graph->name,
                            signature->inputs.count, call->input_count);
    for (int i = 0; i < call->input_count; i++)
        TRY(import_input(importer, &signature->inputs.items[i], call->inputs[i],
                         input_set_has(call->batched, i)));
    return OK;
}

/* A call has no row. */
static Node start_node(Importer *importer, const Onnx__Node *proto, const Operator *row)
{
    Graph *graph = importer->graph;
    Node node = {
        .graph = graph,
        .arena = graph->arena,
        .pool = graph->pool,
        .evaluated = &importer->evaluated,
        .file = importer->model.file,
        .opset = proto->opset ? proto->opset : importer->model.opset,
        .proto = proto,
        .row = row,
        .inputs = NEW_ARRAY(graph->arena, Stage *, proto->n_inputs + (row ? strlen(row->operands) : 0)),
        .outputs = NEW_ARRAY(graph->arena, Stage *, proto->n_outputs),
        .input_count = (int)proto->n_inputs,
        .output_count = (int)proto->n_outputs,
    };
    for (int i = 0; i < node.input_count; i++)
        node.inputs[i] = *proto->inputs[i] ? *stage_named(importer, proto->inputs[i]) : NULL;
    return node;
}

static Status import_node(Importer *importer, const Onnx__Node *proto)
{
    const Operator *row = NULL;
    if (!call_is_one(proto))
        TRY(operator_find(proto, &row));
    Node node = start_node(importer, proto, row);
    if (row)
        TRY(operator_check_types(&node));
    for (int i = 0; i < node.input_count; i++)
        if (node.inputs[i])
            TRY(node_check_shape(&node, shape_of(node.inputs[i])));
    int first_new = node.graph->stages.count;
    TRY(row ? row->import(&node) : op_call_import(&node, importer->callees, importer->schedules));
    for (int i = first_new; i < node.graph->stages.count; i++)
        TRY(node_check_shape(&node, shape_of(node.graph->stages.items[i])));
    for (int i = 0; i < node.output_count; i++)
        if (node_wants(&node, i))
            *stage_named(importer, proto->outputs[i]) = node.outputs[i];
    return OK;
}

static Status import_nodes(Importer *importer)
{
    Graph *graph = importer->graph;
    const Onnx__Graph *source = importer->model.graph;
    for (size_t i = 0; i < source->n_nodes; i++) {
        graph->node++;
        if (graph->node_targets)
            importer->schedules->target = graph->kernel_target = graph->node_targets[graph->node];
        TRY(onnx_node_context(import_node(importer, source->nodes[i]), source->nodes[i]));
    }
    return OK;
}

static Status import_outputs(Importer *importer)
{
    FOR_EACH (output, importer->model.signature.outputs) {
        Stage *stage = *stage_named(importer, output->name);
        if (!output->any_type && stage->type != output->type)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "output \"%s\" is declared as %s, but its node gives %s", output->name,
                                dtype_name(output->type), dtype_name(stage->type));
        graph_output(importer->graph, output->name, stage);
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

Status onnx_import(Graph *graph, const FunctionCall *call, OpSchedules *schedules)
{
    Importer importer = {.graph = graph,
                         .callees = call->callees,
                         .schedules = schedules,
                         .evaluated = {.arena = graph->arena}};
    TRY(status_context(onnx_model_read(graph->arena, call->file, &importer.model), "%s", graph->name));
    importer.stages = NEW_ARRAY(graph->arena, Stage *, importer.model.values.count);
    TRY(import_inputs(&importer, call));
    FOR_EACH (tensor, importer.model.initializers)
        *stage_named(&importer, tensor->name) = graph_constant(graph, tensor);
    TRY(status_context(import_nodes(&importer), "%s", graph->name));
    return status_context(import_outputs(&importer), "%s", graph->name);
}
