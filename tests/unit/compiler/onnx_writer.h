/* Writes ONNX files field by field. */
#pragma once

#include "common/text.h"
#include "compiler/function.h"

/* Field numbers of the format's messages. */
enum { MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_OPERATOR = 4, NODE_ATTRIBUTE = 5, NODE_DOMAIN = 7 };
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_REAL = 2,
    ATTRIBUTE_NUMBER = 3,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_KIND = 20
};
enum { TENSOR_DIM = 1, TENSOR_TYPE = 2, TENSOR_FLOATS = 4, TENSOR_INT32S = 5, TENSOR_NAME = 8 };
enum { TENSOR_RAW = 9, VALUE_NAME = 1, VALUE_TYPE = 2 };

void onnx_put_number(Text *text, int field, int64_t value);
void onnx_put_bytes(Text *text, int field, const void *data, size_t size);

/* A call of a model whose one node makes the call `op`. The inputs that `is_weight` marks become its
 * constants. */
FunctionCall onnx_model_calling(Arena *arena, const FunctionCall *op, const bool *is_weight,
                                const char *const *outputs, int output_count);

/* The same for one of ONNX's own operators, with its first output. `attribute` may be NULL. */
FunctionCall onnx_model_of_node(Arena *arena, const char *name, const Attribute *attribute,
                                const Tensor *operands, int count, int weights_from);
