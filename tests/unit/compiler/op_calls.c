#include "tests/unit/compiler/op_calls.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/graph/interpret.h"
#include "compiler/graph/scalar.h"
#include "compiler/graph/verify.h"
#include "compiler/onnx/onnx.h"

SourceFile source_of(const char *text)
{
    return (SourceFile){"test.op", text, strlen(text)};
}

Tensor tensor_of(Arena *arena, const char *text)
{
    Tensor tensor = {.name = "argument"};
    char *at = strchr(text, '[');
    if (!dtype_from_name(arena_string(arena, text, (size_t)(at - text)), &tensor.type))
        abort();
    for (at++; *at != ']'; at += *at == ',')
        tensor.shape[tensor.rank++] = strtoll(at, &at, 10);
    at++;
    tensor.data = arena_alloc(arena, (size_t)tensor_bytes(&tensor));
    double value = -1;
    for (int64_t i = 0; i < tensor_count(&tensor); i++) {
        const char *start = at;
        double given = strtod(start, &at);
        value = at == start ? value + 1 : given;
        scalar_write(tensor.type, tensor.data, i,
                     scalar_cast(tensor.type, DTYPE_F64, (Scalar){.real = value}));
    }
    return tensor;
}

const char *tensor_string(Arena *arena, const Tensor *tensor)
{
    Text text = {.arena = arena};
    tensor_print_type(&text, tensor);
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        Scalar value = scalar_read(tensor->type, tensor->data, i);
        if (dtype_is_float(tensor->type))
            text_format(&text, " %g", value.real);
        else
            text_format(&text, " %" PRId64, value.integer);
    }
    return text_string(&text);
}

static Attribute attribute_of(char *text)
{
    Attribute attribute = {.name = strsep(&text, "=")};
    attribute.real = strtod(text, NULL);
    attribute.kind = strchr(text, '.')   ? ATTRIBUTE_FLOAT
                     : strchr(text, 'e') ? ATTRIBUTE_BOOL
                                         : ATTRIBUTE_INTEGER;
    attribute.integer = attribute.kind == ATTRIBUTE_BOOL ? *text == 't' : strtoll(text, NULL, 10);
    return attribute;
}

FunctionCall call_of(Arena *arena, const char *source, const char *arguments)
{
    LIST(Tensor) inputs = {0};
    LIST(Attribute) attributes = {0};
    for (char *rest = arena_format(arena, "%s", arguments); rest && *rest;) {
        char *argument = strsep(&rest, "|");
        argument += strspn(argument, " ");
        if (strchr(argument, '='))
            LIST_PUSH(arena, attributes, attribute_of(argument));
        else
            LIST_PUSH(arena, inputs, tensor_of(arena, argument));
    }
    return (FunctionCall){.kind = FUNCTION_OP,
                          .file = source_of(source),
                          .name = "f",
                          .inputs = inputs.items,
                          .input_count = inputs.count,
                          .attributes = attributes.items,
                          .attribute_count = attributes.count};
}

Status call_import(Arena *arena, const FunctionCall *call, Graph **out_graph)
{
    *out_graph = graph_new(arena, call->name);
    TRY(call->kind == FUNCTION_OP ? lang_import(*out_graph, call)
                                  : onnx_import(*out_graph, call, &(OpSchedules){0}, &(Part){0}));
    return graph_verify(*out_graph);
}

Status call_interpret(Arena *arena, const FunctionCall *call, Graph **out_graph, Tensor **out_outputs)
{
    TRY(call_import(arena, call, out_graph));
    *out_outputs = NEW_ARRAY(arena, Tensor, (*out_graph)->outputs.count);
    return graph_interpret(*out_graph, call->inputs, *out_outputs);
}
