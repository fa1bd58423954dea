#include "compiler/onnx/model/members.h"

#include <string.h>

#include "compiler/onnx/scope.h"

/* For a repeated field of a message, whose items may be shared with another. */
#define RESERVE(arena, message, field, extra) \
    ((message)->field = with_room(arena, (message)->field, (message)->n_##field, extra))
#define APPEND(message, field, item) ((message)->field[(message)->n_##field++] = (item))

static void *with_room(Arena *arena, const void *pointers, size_t count, size_t extra)
{
    void *copy = NEW_ARRAY(arena, void *, count + extra);
    return count ? memcpy(copy, pointers, count * sizeof(void *)) : copy;
}

static Status add_inputs(Arena *arena, const Onnx__Graph *body, Onnx__Function *function)
{
    ValueScope scope;
    TRY(scope_open(arena, body, NULL, &scope));
    RESERVE(arena, function, inputs, body->n_inputs + body->n_initializers);
    for (size_t i = 0; i < body->n_inputs; i++)
        if (scope_find(&scope, body->inputs[i]->name)->source == FROM_INPUT)
            APPEND(function, inputs, body->inputs[i]->name);
    return OK;
}

/* A function has no initializers, so the caller's graph takes them and passes them in. */
static void add_weights(Arena *arena, const Onnx__Graph *body, Onnx__Function *function, Onnx__Graph *graph,
                        Onnx__Node *node)
{
    RESERVE(arena, graph, initializers, body->n_initializers);
    RESERVE(arena, node, inputs, body->n_initializers);
    for (size_t i = 0; i < body->n_initializers; i++) {
        Onnx__Tensor *weight = arena_copy(arena, body->initializers[i], sizeof *weight);
        APPEND(function, inputs, weight->name);
        weight->name = arena_format(arena, "%s/%s", function->name, weight->name);
        APPEND(node, inputs, weight->name);
        APPEND(graph, initializers, weight);
    }
}

/* A graph's output may be one of its inputs or weights, and a function's may not. */
static void add_nodes(Arena *arena, const Onnx__Graph *body, Onnx__Function *function)
{
    function->nodes = with_room(arena, body->nodes, function->n_nodes = body->n_nodes, body->n_outputs);
    RESERVE(arena, function, outputs, body->n_outputs);
    for (size_t i = 0; i < body->n_outputs; i++) {
        Onnx__Node *copy = NEW(arena, Onnx__Node);
        onnx__node__init(copy);
        copy->op_type = "Identity";
        copy->n_inputs = copy->n_outputs = 1;
        copy->inputs = &body->outputs[i]->name;
        copy->outputs = &function->outputs[i];
        APPEND(function, outputs, arena_format(arena, "%s#output%zu", body->outputs[i]->name, i));
        APPEND(function, nodes, copy);
    }
}

Status member_adopt(Arena *arena, Onnx__Model *model, Onnx__Node *node, const Onnx__Model *member)
{
    Onnx__Function *function = NEW(arena, Onnx__Function);
    onnx__function__init(function);
    function->domain = node->domain;
    function->name = node->op_type = node->name;
    function->opsets = member->opsets;
    function->n_opsets = member->n_opsets;
    TRY(add_inputs(arena, member->graph, function));
    if (node->n_inputs != function->n_inputs)
        return status_error(STATUS_INVALID_ARGUMENT, "expected %zu inputs, got %zu", function->n_inputs,
                            node->n_inputs);
    add_weights(arena, member->graph, function, model->graph, node);
    add_nodes(arena, member->graph, function);
    RESERVE(arena, model, functions, 1);
    APPEND(model, functions, function);
    return OK;
}
