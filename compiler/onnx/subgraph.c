#include "compiler/onnx/subgraph.h"

#include <string.h>

#include "compiler/onnx/call.h"
#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/model/model.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/parts.h"
#include "compiler/onnx/sequence.h"

/* A call has no row. */
static Node start_node(const Importer *importer, const Onnx__Node *proto, const Operator *row)
{
    Node node = importer->common;
    node.proto = proto;
    node.row = row;
    node.opset = proto->opset ? proto->opset : node.opset;
    node.inputs = NEW_ARRAY(node.arena, Stage *, proto->n_inputs + (row ? strlen(row->operands) : 0));
    node.outputs = NEW_ARRAY(node.arena, Stage *, proto->n_outputs);
    node.input_count = (int)proto->n_inputs;
    node.output_count = (int)proto->n_outputs;
    for (int i = 0; i < node.input_count; i++)
        node.inputs[i] = *proto->inputs[i] ? scope_find(importer->scope, proto->inputs[i])->stage : NULL;
    return node;
}

static Status check_operands(Node *node)
{
    if (node->row)
        TRY(operator_check_types(node));
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        if (!node->row && sequence_items(node->inputs[i]))
            return node_invalid("input \"%s\": expected a tensor, got a sequence", node->proto->inputs[i]);
        TRY(node_check_shape(node, shape_of(node->inputs[i])));
    }
    return OK;
}

static void note_values(const Node *node)
{
    if (!node->graph->values || node->parts->is_trial)
        return;
    Stage **tensors = NEW_ARRAY(node->arena, Stage *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        if (node_wants(node, i) && !sequence_items(node->outputs[i]))
            tensors[i] = node->outputs[i];
    Names outputs = {.items = (const char **)node->proto->outputs, .count = node->output_count};
    values_note(node->graph->values, (NodeName){onnx_node_name(node->proto), outputs}, tensors,
                node->output_count);
}

static Status import_node(Importer *importer, const Onnx__Node *proto)
{
    const Operator *row = NULL;
    if (!call_is_one(proto))
        TRY(operator_find(proto, &row));
    Node node = start_node(importer, proto, row);
    TRY(check_operands(&node));
    int first_new = node.graph->stages.count;
    TRY(row ? row->import(&node) : op_call_import(&node, importer->callees, importer->schedules));
    for (int i = first_new; i < node.graph->stages.count; i++)
        TRY(node_check_shape(&node, shape_of(node.graph->stages.items[i])));
    for (int i = 0; i < node.output_count; i++)
        if (node_wants(&node, i))
            scope_find(importer->scope, proto->outputs[i])->stage = node.outputs[i];
    note_values(&node);
    return OK;
}

/* All that a subgraph holds is placed with the model's node that it lies in. */
static void advance_node(Importer *importer)
{
    Graph *graph = importer->common.graph;
    graph->node++;
    if (graph->node_targets)
        importer->schedules->target = graph->kernel_target = graph->node_targets[graph->node];
}

/* Running op by op keeps only the model's own nodes apart. */
static void watch_outputs(const ValueScope *scope, const Onnx__Node *proto)
{
    for (size_t i = 0; i < proto->n_outputs; i++) {
        const ScopeValue *value = scope_find(scope, proto->outputs[i]);
        if (value && value->stage && value->stage->kind == STAGE_COMPUTED &&
            dtype_is_float(value->stage->type))
            value->stage->is_watched = true;
    }
}

Status importer_add_nodes(Importer *importer, ValueScope *scope)
{
    ValueScope *outer = importer->scope;
    Status status = OK;
    importer->scope = scope;
    for (size_t i = 0; i < scope->graph->n_nodes && !status; i++) {
        int first_new = importer->common.graph->stages.count;
        scope->node = (int)i;
        if (!outer)
            advance_node(importer);
        status = onnx_node_context(import_node(importer, scope->graph->nodes[i]), scope->graph->nodes[i]);
        if (status)
            parts_note_live(importer->common.parts, scope, first_new);
        else if (outer && importer->common.graph->watches_subgraphs)
            watch_outputs(scope, scope->graph->nodes[i]);
    }
    importer->scope = outer;
    return status;
}

static Status add_initializers(const Node *node, const ValueScope *scope)
{
    for (size_t i = 0; i < scope->graph->n_initializers; i++) {
        Tensor tensor;
        TRY(onnx_read_tensor(node->arena, node->file, scope->graph->initializers[i], &tensor));
        scope_find(scope, scope->graph->initializers[i]->name)->stage = graph_constant(node->graph, &tensor);
    }
    return OK;
}

static Status bind_inputs(const ValueScope *scope, Stages inputs)
{
    int count = 0;
    for (size_t i = 0; i < scope->graph->n_inputs; i++) {
        ScopeValue *value = scope_find(scope, scope->graph->inputs[i]->name);
        if (value->source == FROM_INPUT && count++ < inputs.count)
            value->stage = inputs.items[count - 1];
    }
    if (count != inputs.count)
        return node_invalid("expected a subgraph with %d inputs, got one with %d", inputs.count, count);
    return OK;
}

Status subgraph_import(Node *node, const Onnx__Graph *graph, Stages inputs, Stages *out_outputs)
{
    ValueScope scope;
    TRY(scope_open(node->arena, graph, node->importer->scope, &scope));
    TRY(bind_inputs(&scope, inputs));
    TRY(add_initializers(node, &scope));
    TRY(importer_add_nodes(node->importer, &scope));
    *out_outputs = (Stages){0};
    for (size_t i = 0; i < graph->n_outputs; i++)
        LIST_PUSH(node->arena, *out_outputs, scope_find(&scope, graph->outputs[i]->name)->stage);
    return OK;
}
