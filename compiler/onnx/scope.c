#include "compiler/onnx/scope.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/onnx/model/model.h"
#include "compiler/onnx/sequence.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const ScopeValue *)a)->name, ((const ScopeValue *)b)->name);
}

static int compare_values(const void *a, const void *b)
{
    int order = compare_names(a, b);
    return order ? order : ((const ScopeValue *)a)->source - ((const ScopeValue *)b)->source;
}

static void list_values(Arena *arena, ValueScope *scope)
{
    const Onnx__Graph *graph = scope->graph;
    for (size_t i = 0; i < graph->n_initializers; i++)
        LIST_PUSH(arena, scope->values,
                  (ScopeValue){graph->initializers[i]->name, .source = FROM_INITIALIZER});
    for (size_t i = 0; i < graph->n_inputs; i++)
        LIST_PUSH(arena, scope->values, (ScopeValue){graph->inputs[i]->name, .source = FROM_INPUT});
    for (size_t i = 0; i < graph->n_nodes; i++)
        for (size_t k = 0; k < graph->nodes[i]->n_outputs; k++)
            if (*graph->nodes[i]->outputs[k])
                LIST_PUSH(arena, scope->values, (ScopeValue){graph->nodes[i]->outputs[k], .source = (int)i});
}

/* Leaves one value for each name. */
static Status sort_values(ValueScope *scope)
{
    ScopeValue *values = scope->values.items;
    if (!values)
        return OK;
    qsort(values, (size_t)scope->values.count, sizeof *values, compare_values);
    int kept = 1;
    for (int i = 1; i < scope->values.count; i++) {
        if (compare_names(&values[kept - 1], &values[i]) != 0)
            values[kept++] = values[i];
        else if (values[kept - 1].source != FROM_INITIALIZER || values[i].source != FROM_INPUT)
            return status_error(STATUS_INVALID_ARGUMENT, "\"%s\" is defined twice", values[i].name);
    }
    scope->values.count = kept;
    return OK;
}

Status scope_open(Arena *arena, const Onnx__Graph *graph, const ValueScope *outer, ValueScope *out_scope)
{
    *out_scope = (ValueScope){.graph = graph, .outer = outer};
    list_values(arena, out_scope);
    return sort_values(out_scope);
}

static ScopeValue *find_own(const ValueScope *scope, const char *name)
{
    const ScopeValue key = {.name = name};
    if (scope->values.count == 0)
        return NULL;
    return bsearch(&key, scope->values.items, (size_t)scope->values.count, sizeof key, compare_names);
}

ScopeValue *scope_find(const ValueScope *scope, const char *name)
{
    ScopeValue *value = find_own(scope, name);
    return value || !scope->outer ? value : scope_find(scope->outer, name);
}

/* ---- Order ---- */

static Status check_defined(const ValueScope *scope, const char *name)
{
    const ScopeValue *value = find_own(scope, name);
    if (!value && scope->outer)
        return check_defined(scope->outer, name);
    if (!value)
        return status_error(STATUS_INVALID_ARGUMENT, "nothing defines \"%s\"", name);
    if (value->source >= scope->node)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "\"%s\" is read before it is made; sort the nodes topologically", name);
    return OK;
}

static Status check_reads(Arena *arena, const ValueScope *scope, const Onnx__Node *node)
{
    for (size_t i = 0; i < node->n_inputs; i++)
        if (*node->inputs[i])
            TRY(check_defined(scope, node->inputs[i]));
    for (size_t i = 0; i < node->n_attributes; i++) {
        if (!node->attributes[i]->graph)
            continue;
        ValueScope inner;
        TRY(scope_open(arena, node->attributes[i]->graph, scope, &inner));
        TRY(scope_check_order(arena, &inner));
    }
    return OK;
}

Status scope_check_order(Arena *arena, ValueScope *scope)
{
    const Onnx__Graph *graph = scope->graph;
    for (scope->node = 0; scope->node < (int)graph->n_nodes; scope->node++)
        TRY(onnx_node_context(check_reads(arena, scope, graph->nodes[scope->node]),
                              graph->nodes[scope->node]));
    for (size_t i = 0; i < graph->n_outputs; i++)
        TRY(status_context(check_defined(scope, graph->outputs[i]->name), "outputs"));
    return OK;
}

/* ---- Liveness ---- */

static void list_named(Arena *arena, const ValueScope *scope, const char *name, Stages *live)
{
    const ScopeValue *value = scope_find(scope, name);
    if (!value || !value->stage)
        return;
    const Stages *items = sequence_items(value->stage);
    for (int i = 0; i < (items ? items->count : 1); i++)
        LIST_PUSH(arena, *live, items ? items->items[i] : value->stage);
}

/* A subgraph's own name may hide one of the scope's, which then only lives longer than it need. */
static void list_read(Arena *arena, const ValueScope *scope, const Onnx__Graph *graph, size_t first,
                      Stages *live)
{
    for (size_t i = first; i < graph->n_nodes; i++) {
        const Onnx__Node *node = graph->nodes[i];
        for (size_t k = 0; k < node->n_inputs; k++)
            list_named(arena, scope, node->inputs[k], live);
        for (size_t k = 0; k < node->n_attributes; k++)
            if (node->attributes[k]->graph)
                list_read(arena, scope, node->attributes[k]->graph, 0, live);
    }
    for (size_t i = 0; i < graph->n_outputs; i++)
        list_named(arena, scope, graph->outputs[i]->name, live);
}

void scope_list_live(Arena *arena, const ValueScope *scope, Stages *live)
{
    list_read(arena, scope, scope->graph, (size_t)scope->node, live);
}
