#include "compiler/onnx/model/model.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/onnx/call.h"
#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/model/inline.h"
#include "compiler/onnx/model/unpack.h"
#include "compiler/onnx/operator.h"

/* More than ONNX has operators, and more than a message has room for. */
enum { MAX_LACKS = 256 };

enum { MAX_CALLED_OPS = 1000 };

/* What we lack is gathered, so that one message names it all. Any other failure ends the reading. */
typedef struct {
    Arena *arena;
    OnnxModel *model;
    LIST(const char *) lacks;
} ModelReader;

static void note_lack(ModelReader *reader, const char *lack)
{
    FOR_EACH (noted, reader->lacks)
        if (strcmp(*noted, lack) == 0)
            return;
    if (reader->lacks.count < MAX_LACKS)
        LIST_PUSH(reader->arena, reader->lacks, arena_duplicate(reader->arena, lack));
}

static Status defer_lack(ModelReader *reader, Status status)
{
    if (status_code(status) != STATUS_UNIMPLEMENTED)
        return status;
    note_lack(reader, status_message(status));
    status_free(status);
    return OK;
}

static Status report_lacks(const ModelReader *reader)
{
    if (reader->lacks.count == 0)
        return OK;
    Text list = {.arena = reader->arena};
    FOR_EACH (lack, reader->lacks)
        text_format(&list, "%s%s", list.length ? ", " : "", *lack);
    reader->model->lacks = text_string(&list);
    return status_error(STATUS_UNIMPLEMENTED, "not implemented: %s", text_string(&list));
}

Status onnx_read_opset(Onnx__Opset *const *opsets, size_t count, int *out_opset)
{
    for (size_t i = 0; i < count; i++) {
        int64_t version = opsets[i]->version;
        if (!onnx_is_default_domain(opsets[i]->domain))
            continue;
        if (version < OLDEST_OPSET || version > NEWEST_OPSET)
            return status_error(STATUS_UNIMPLEMENTED,
                                "opset %" PRId64 " (convert the model to one from %d to %d)", version,
                                OLDEST_OPSET, NEWEST_OPSET);
        *out_opset = (int)version;
    }
    return OK;
}

static Status check_graph(ModelReader *reader, const Onnx__Graph *graph);

static Status note_call(ModelReader *reader, const Onnx__Node *node)
{
    Names *calls = &reader->model->signature.calls;
    if (!names_contain(*calls, node->op_type))
        LIST_PUSH(reader->arena, *calls, node->op_type);
    if (calls->count > MAX_CALLED_OPS)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a model may call at most %d different ops",
                            MAX_CALLED_OPS);
    return call_check(node);
}

static Status check_node(ModelReader *reader, const Onnx__Node *node)
{
    if (call_is_one(node))
        return note_call(reader, node);
    const Operator *row = NULL;
    TRY(defer_lack(reader, operator_find(node, &row)));
    if (row)
        TRY(defer_lack(reader, operator_check_counts(row, node)));
    for (size_t i = 0; i < node->n_attributes; i++) {
        const Onnx__Attribute *attribute = node->attributes[i];
        Tensor tensor;
        if (row)
            TRY(defer_lack(reader, operator_check_attribute(reader->arena, row, attribute)));
        if (attribute->tensor)
            TRY(defer_lack(reader,
                           onnx_read_tensor(reader->arena, reader->model->file, attribute->tensor, &tensor)));
        if (attribute->graph)
            TRY(check_graph(reader, attribute->graph));
    }
    return OK;
}

static Status check_nodes(ModelReader *reader, const Onnx__Graph *graph)
{
    for (size_t i = 0; i < graph->n_nodes; i++)
        TRY(onnx_node_context(check_node(reader, graph->nodes[i]), graph->nodes[i]));
    return OK;
}

static Status read_initializers(ModelReader *reader, const Onnx__Graph *graph)
{
    OnnxModel *model = reader->model;
    if (graph->n_sparse_initializers > 0)
        note_lack(reader, "sparse initializers");
    for (size_t i = 0; i < graph->n_initializers; i++) {
        const Onnx__Tensor *stored = graph->initializers[i];
        Tensor tensor = {0};
        Status status = defer_lack(reader, onnx_read_tensor(reader->arena, model->file, stored, &tensor));
        TRY(status_context(status, "initializer \"%s\"", stored->name));
        if (graph == model->graph)
            LIST_PUSH(reader->arena, model->initializers, tensor);
    }
    return OK;
}

static Status check_graph(ModelReader *reader, const Onnx__Graph *graph)
{
    for (size_t i = 0; graph != reader->model->graph && i < graph->n_inputs; i++)
        if (graph->inputs[i]->type && (graph->inputs[i]->type->sequence || graph->inputs[i]->type->optional))
            note_lack(reader, "loops that carry sequences or optionals");
    TRY(check_nodes(reader, graph));
    return read_initializers(reader, graph);
}

static Status read_parameter(const Onnx__Value *value, Parameter *out_parameter)
{
    *out_parameter = (Parameter){.name = value->name, .rank = ANY_RANK};
    if (!value->type)
        return status_error(STATUS_INVALID_ARGUMENT, "no type is given");
    const Onnx__TensorType *type = value->type->tensor;
    if (!type)
        return status_error(STATUS_UNIMPLEMENTED, "inputs and outputs that are not tensors");
    TRY(onnx_element_type(type->element_type, &out_parameter->type));
    if (!type->shape)
        return OK;
    if (type->shape->n_dims > MAX_RANK)
        return status_error(STATUS_UNIMPLEMENTED, "tensors of more than %d axes", MAX_RANK);
    out_parameter->rank = (int)type->shape->n_dims;
    for (int axis = 0; axis < out_parameter->rank; axis++) {
        const Onnx__Dim *dim = type->shape->dims[axis];
        bool is_fixed = dim->has_value && dim->value >= 0;
        out_parameter->shape[axis] = is_fixed ? dim->value : ANY_SIZE;
        out_parameter->size_names[axis] = !is_fixed && *dim->name ? dim->name : NULL;
    }
    return OK;
}

/* Exporters often say nothing of an output's type, which follows from the nodes anyway. */
static Status read_output(const Onnx__Value *value, Parameter *out_parameter)
{
    if (value->type && (!value->type->tensor || value->type->tensor->element_type))
        return read_parameter(value, out_parameter);
    *out_parameter = (Parameter){.name = value->name, .type = DTYPE_F32, .any_type = true, .rank = ANY_RANK};
    return OK;
}

static Status read_signature(ModelReader *reader)
{
    OnnxModel *model = reader->model;
    Parameter parameter;
    for (size_t i = 0; i < model->graph->n_inputs; i++) {
        const Onnx__Value *input = model->graph->inputs[i];
        if (scope_find(&model->scope, input->name)->source != FROM_INPUT)
            continue;
        TRY(status_context(defer_lack(reader, read_parameter(input, &parameter)), "input \"%s\"",
                           input->name));
        LIST_PUSH(reader->arena, model->signature.inputs, parameter);
    }
    for (size_t i = 0; i < model->graph->n_outputs; i++) {
        const Onnx__Value *output = model->graph->outputs[i];
        TRY(status_context(defer_lack(reader, read_output(output, &parameter)), "output \"%s\"",
                           output->name));
        LIST_PUSH(reader->arena, model->signature.outputs, parameter);
    }
    return OK;
}

Status onnx_model_read(Arena *arena, SourceFile file, OnnxModel *out_model)
{
    const Onnx__Model *unpacked = NULL;
    TRY(onnx_unpack(arena, file, &unpacked));
    TRY(onnx_inline_functions(arena, &unpacked));
    *out_model = (OnnxModel){.file = file, .graph = unpacked->graph};
    ModelReader reader = {.arena = arena, .model = out_model};
    TRY(defer_lack(&reader, onnx_read_opset(unpacked->opsets, unpacked->n_opsets, &out_model->opset)));
    TRY(check_graph(&reader, out_model->graph));
    TRY(scope_open(arena, out_model->graph, NULL, &out_model->scope));
    TRY(read_signature(&reader));
    TRY(report_lacks(&reader));
    if (out_model->opset == 0)
        return status_error(STATUS_INVALID_ARGUMENT, "the model names no opset; is the file cut short?");
    TRY(scope_check_order(arena, &out_model->scope));
    return out_model->graph->n_outputs ? OK
                                       : status_error(STATUS_INVALID_ARGUMENT, "the model has no outputs");
}

const char *onnx_node_name(const Onnx__Node *node)
{
    return *node->name || node->n_outputs == 0 ? node->name : node->outputs[0];
}

Status onnx_node_context(Status status, const Onnx__Node *node)
{
    return status_context(status, "node \"%s\" (%s)", onnx_node_name(node), node->op_type);
}
