/* Writes a network as an ONNX file. The field numbers are those of proto/onnx.proto. */
#include <string.h>

#include "common/text.h"
#include "tests/gpu_check/network.h"

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_OP_TYPE = 4, NODE_ATTRIBUTE = 5 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_INTEGER = 3, ATTRIBUTE_INTEGERS = 8, ATTRIBUTE_KIND = 20 };
enum { TENSOR_DIM = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9 };
enum {
    VALUE_NAME = 1,
    VALUE_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_ELEMENT = 1,
    TYPE_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_VALUE = 1
};
enum { ELEMENT_FLOAT = 1, KIND_INT = 2, KIND_INTS = 7 };

static void put_varint(Text *message, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        text_append(message, &(uint8_t){value | 0x80}, 1);
    text_append(message, &(uint8_t){value}, 1);
}

static void put_integer(Text *message, int field, int64_t value)
{
    put_varint(message, field << 3);
    put_varint(message, value);
}

static void put_bytes(Text *message, int field, const void *data, size_t size)
{
    put_varint(message, field << 3 | 2);
    put_varint(message, size);
    text_append(message, data, size);
}

static void put_string(Text *message, int field, const char *string)
{
    put_bytes(message, field, string, strlen(string));
}

static void put_message(Text *message, int field, Text inner)
{
    put_bytes(message, field, inner.data, inner.length);
}

/* A `count` of 0 makes it one integer, and not a list of copies. */
static void put_attribute(Text *node, const char *name, int value, int count)
{
    Text attribute = {.arena = node->arena};
    put_string(&attribute, ATTRIBUTE_NAME, name);
    put_integer(&attribute, ATTRIBUTE_KIND, count ? KIND_INTS : KIND_INT);
    for (int i = 0; i == 0 || i < count; i++)
        put_integer(&attribute, count ? ATTRIBUTE_INTEGERS : ATTRIBUTE_INTEGER, value);
    put_message(node, NODE_ATTRIBUTE, attribute);
}

static void put_value(Text *graph, int field, const char *name, Array array)
{
    Text value = {.arena = graph->arena}, type = value, tensor = value, shape = value;
    for (int axis = 0; axis < array.rank; axis++) {
        Text dim = {.arena = graph->arena};
        put_integer(&dim, DIM_VALUE, array.shape[axis]);
        put_message(&shape, SHAPE_DIM, dim);
    }
    put_integer(&tensor, TYPE_ELEMENT, ELEMENT_FLOAT);
    put_message(&tensor, TYPE_SHAPE, shape);
    put_message(&type, TYPE_TENSOR, tensor);
    put_string(&value, VALUE_NAME, name);
    put_message(&value, VALUE_TYPE, type);
    put_message(graph, field, value);
}

/* The graph's length so far makes a name that is new. */
static const char *new_name(const Text *graph)
{
    return arena_format(graph->arena, "v%zu", graph->length);
}

static void add_weights(Text *graph, Text *node, Array array)
{
    Text tensor = {.arena = graph->arena};
    const char *name = new_name(graph);
    for (int axis = 0; axis < array.rank; axis++)
        put_integer(&tensor, TENSOR_DIM, array.shape[axis]);
    put_integer(&tensor, TENSOR_TYPE, ELEMENT_FLOAT);
    put_string(&tensor, TENSOR_NAME, name);
    put_bytes(&tensor, TENSOR_RAW_DATA, array.values, array_bytes(&array));
    put_message(graph, GRAPH_INITIALIZER, tensor);
    put_string(node, NODE_INPUT, name);
}

static Text start_node(const Text *graph, const char *op_type, const char *input)
{
    Text node = {.arena = graph->arena};
    put_string(&node, NODE_OP_TYPE, op_type);
    put_string(&node, NODE_INPUT, input);
    return node;
}

static const char *finish_node(Text *graph, Text node)
{
    const char *name = new_name(graph);
    put_string(&node, NODE_OUTPUT, name);
    put_message(graph, GRAPH_NODE, node);
    return name;
}

static const char *add_layer(Text *graph, const Layer *layer, const char *const *results)
{
    const char *input = results[layer->input];
    if (layer->kind == LAYER_AVERAGE)
        return finish_node(graph, start_node(graph, "GlobalAveragePool", input));
    Text node = start_node(graph, layer->kind == LAYER_MAX_POOL ? "MaxPool" : "Conv", input);
    put_attribute(&node, "kernel_shape", layer->window, 2);
    put_attribute(&node, "strides", layer->stride, 2);
    put_attribute(&node, "pads", layer->padding, 4);
    if (layer->kind == LAYER_CONVOLUTION) {
        add_weights(graph, &node, layer->weights);
        add_weights(graph, &node, layer->bias);
    }
    const char *result = finish_node(graph, node);
    if (layer->residual) {
        Text sum = start_node(graph, "Add", result);
        put_string(&sum, NODE_INPUT, results[layer->residual]);
        result = finish_node(graph, sum);
    }
    return layer->has_relu ? finish_node(graph, start_node(graph, "Relu", result)) : result;
}

static const char *add_classifier(Text *graph, const Layer *layer, const char *input)
{
    Text node = start_node(graph, "Gemm", finish_node(graph, start_node(graph, "Flatten", input)));
    Array matrix = layer->weights;
    matrix.rank = 2;
    add_weights(graph, &node, matrix);
    add_weights(graph, &node, layer->bias);
    put_attribute(&node, "transB", 1, 0);
    return finish_node(graph, node);
}

Bytes network_to_onnx(Arena *arena, const Network *network, int batch)
{
    Text model = {.arena = arena}, graph = model, opset = model;
    const char **results = NEW_ARRAY(arena, const char *, network->count);
    const Layer *last = &network->items[network->count - 1];
    results[0] = NETWORK_INPUT;
    for (int i = 1; i < network->count - 1; i++)
        results[i] = add_layer(&graph, &network->items[i], results);
    const char *scores = add_classifier(&graph, last, results[last->input]);
    put_value(&graph, GRAPH_INPUT, NETWORK_INPUT, layer_shape(&network->items[0], batch));
    put_value(&graph, GRAPH_OUTPUT, scores, (Array){.rank = 2, .shape = {batch, last->channels}});

    put_integer(&opset, OPSET_VERSION, 17);
    put_integer(&model, MODEL_IR_VERSION, 8);
    put_message(&model, MODEL_GRAPH, graph);
    put_message(&model, MODEL_OPSET, opset);
    return (Bytes){model.data, model.length};
}
