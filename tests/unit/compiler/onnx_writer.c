#include "tests/unit/compiler/onnx_writer.h"

#include <string.h>

#include "compiler/onnx/model/elements.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_FIXED32 = 5, WIRE_BITS = 3, OPSET = 18 };

static void onnx_put_varint(Text *text, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        text_append(text, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    text_append(text, &(uint8_t){(uint8_t)value}, 1);
}

void onnx_put_number(Text *text, int field, int64_t value)
{
    onnx_put_varint(text, (uint64_t)field << WIRE_BITS | WIRE_VARINT);
    onnx_put_varint(text, (uint64_t)value);
}

void onnx_put_bytes(Text *text, int field, const void *data, size_t size)
{
    onnx_put_varint(text, (uint64_t)field << WIRE_BITS | WIRE_BYTES);
    onnx_put_varint(text, size);
    text_append(text, data, size);
}

static void put_string(Text *text, int field, const char *string)
{
    onnx_put_bytes(text, field, string, strlen(string));
}

static void put_message(Text *text, int field, const Text *message)
{
    onnx_put_bytes(text, field, text_string(message), message->length);
}

static int code_of(DType type)
{
    for (int code = 0;; code++) {
        DType named;
        Status unknown = onnx_element_type(code, &named);
        if (!unknown && named == type)
            return code;
        status_free(unknown);
    }
}

static void put_initializer(Text *graph, const Tensor *tensor)
{
    Text stored = {.arena = graph->arena};
    put_string(&stored, TENSOR_NAME, tensor->name);
    onnx_put_number(&stored, TENSOR_TYPE, code_of(tensor->type));
    for (int axis = 0; axis < tensor->rank; axis++)
        onnx_put_number(&stored, TENSOR_DIM, tensor->shape[axis]);
    onnx_put_bytes(&stored, TENSOR_RAW, tensor->data, (size_t)tensor_bytes(tensor));
    put_message(graph, GRAPH_INITIALIZER, &stored);
}

/* It has no shape, and with a NULL `type` no type either. */
static void put_value(Text *graph, int field, const char *name, const DType *type)
{
    Text value = {.arena = graph->arena}, either = value, tensor = value;
    put_string(&value, VALUE_NAME, name);
    if (type) {
        onnx_put_number(&tensor, 1, code_of(*type));
        put_message(&either, 1, &tensor);
        put_message(&value, VALUE_TYPE, &either);
    }
    put_message(graph, field, &value);
}

static void put_attribute(Text *node, const Attribute *attribute)
{
    Text stored = {.arena = node->arena};
    bool is_float = attribute->kind == ATTRIBUTE_FLOAT;
    put_string(&stored, ATTRIBUTE_NAME, attribute->name);
    onnx_put_number(&stored, ATTRIBUTE_KIND,
                    is_float ? ONNX__ATTRIBUTE__KIND__FLOAT : ONNX__ATTRIBUTE__KIND__INT);
    if (is_float) {
        onnx_put_varint(&stored, ATTRIBUTE_REAL << WIRE_BITS | WIRE_FIXED32);
        text_append(&stored, &(float){(float)attribute->real}, sizeof(float));
    } else {
        onnx_put_number(&stored, ATTRIBUTE_NUMBER, attribute->integer);
    }
    put_message(node, NODE_ATTRIBUTE, &stored);
}

FunctionCall onnx_model_calling(Arena *arena, const FunctionCall *op, const bool *is_weight,
                                const char *const *outputs, int output_count)
{
    Text file = {.arena = arena}, graph = file, node = file, opset = file;
    LIST(Tensor) inputs = {0};
    put_string(&node, NODE_DOMAIN, op->file.bytes ? OP_DOMAIN : "");
    put_string(&node, NODE_OPERATOR, op->name);
    for (int i = 0; i < op->input_count; i++) {
        const Tensor *input = &op->inputs[i];
        put_string(&node, NODE_INPUT, input->name);
        if (is_weight[i]) {
            put_initializer(&graph, input);
        } else {
            put_value(&graph, GRAPH_INPUT, input->name, &input->type);
            LIST_PUSH(arena, inputs, *input);
        }
    }
    for (int i = 0; i < output_count; i++) {
        put_string(&node, NODE_OUTPUT, outputs[i]);
        put_value(&graph, GRAPH_OUTPUT, outputs[i], NULL);
    }
    for (int i = 0; i < op->attribute_count; i++)
        put_attribute(&node, &op->attributes[i]);
    put_message(&graph, GRAPH_NODE, &node);
    onnx_put_number(&opset, OPSET_VERSION, OPSET);
    put_message(&file, MODEL_GRAPH, &graph);
    put_message(&file, MODEL_OPSET, &opset);
    FunctionCall call = {.kind = FUNCTION_ONNX,
                         .file = {"test.onnx", file.data, file.length},
                         .name = "model",
                         .inputs = inputs.items,
                         .input_count = inputs.count};
    if (op->file.bytes)
        LIST_PUSH(arena, call.callees, (Callee){op->name, op->file});
    return call;
}

FunctionCall onnx_model_of_node(Arena *arena, const char *name, const Attribute *attribute,
                                const Tensor *operands, int count, int weights_from)
{
    Tensor *named = arena_copy(arena, operands, (size_t)count * sizeof *operands);
    bool *is_weight = NEW_ARRAY(arena, bool, count);
    for (int i = 0; i < count; i++) {
        named[i].name = arena_format(arena, "x%d", i);
        is_weight[i] = i >= weights_from;
    }
    FunctionCall node = {.name = name,
                         .inputs = named,
                         .input_count = count,
                         .attributes = attribute,
                         .attribute_count = attribute != NULL};
    return onnx_model_calling(arena, &node, is_weight, (const char *[]){"y"}, 1);
}
