#include "compiler/onnx/call.h"

#include <string.h>

bool call_is_one(const Onnx__Node *proto)
{
    return strcmp(proto->domain, OP_DOMAIN) == 0;
}

Status call_check(const Onnx__Node *proto)
{
    if (!*proto->op_type)
        return node_invalid("no operator is given");
    for (size_t i = 0; i < proto->n_inputs; i++)
        if (!*proto->inputs[i])
            return node_invalid("input %zu is required", i);
    if (proto->n_outputs == 0)
        return node_invalid("an output is required");
    for (size_t i = 0; i < proto->n_attributes; i++) {
        const Onnx__Attribute *attribute = proto->attributes[i];
        if (attribute->kind != ONNX__ATTRIBUTE__KIND__INT && attribute->kind != ONNX__ATTRIBUTE__KIND__FLOAT)
            return node_invalid("attribute %s: expected int or float", attribute->name);
    }
    return OK;
}

static Attribute *read_attributes(Arena *arena, const Onnx__Node *proto)
{
    Attribute *attributes = NEW_ARRAY(arena, Attribute, proto->n_attributes);
    for (size_t i = 0; i < proto->n_attributes; i++) {
        const Onnx__Attribute *given = proto->attributes[i];
        AttributeKind kind = given->kind == ONNX__ATTRIBUTE__KIND__INT ? ATTRIBUTE_INTEGER : ATTRIBUTE_FLOAT;
        attributes[i] = (Attribute){given->name, kind, .integer = given->integer, .real = given->real};
    }
    return attributes;
}

static const SourceFile *find_file(Callees callees, const char *name)
{
    FOR_EACH (callee, callees)
        if (strcmp(callee->name, name) == 0)
            return &callee->file;
    return NULL;
}

Status op_call_import(Node *node, Callees callees, OpSchedules *schedules)
{
    const Onnx__Node *proto = node->proto;
    InnerCall call = {
        .file = find_file(callees, proto->op_type),
        .name = proto->op_type,
        .inputs = {node->inputs, node->input_count},
        .attributes = read_attributes(node->arena, proto),
        .attribute_count = (int)proto->n_attributes,
        .output_names = {(const char **)proto->outputs, node->output_count},
    };
    if (!call.file)
        return node_lacks("operator " OP_DOMAIN ".%s", call.name);
    return lang_call(node->graph, &call, node->outputs, schedules);
}
