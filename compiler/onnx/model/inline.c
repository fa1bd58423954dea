#include "compiler/onnx/model/inline.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/onnx/model/model.h"
#include "compiler/onnx/operator.h"

/* A small file can call functions that each call the next twice. */
enum { MAX_DEPTH = 100, MAX_STEPS = 1 << 24, MAX_BYTES = 256 << 20, MAX_QUOTED_NAME = 200 };

typedef LIST(Onnx__Node *) Nodes;

typedef struct {
    Arena *arena;
    Onnx__Function **functions; /* sorted */
    size_t function_count, byte_limit;
    int depth, steps, calls;
    int64_t opset; /* of the last function that named one */
} Inliner;

/* What a function's input or output is called outside it. */
typedef struct {
    const char *formal;
    char *actual;
} Binding;

/* One call. The model's graph is a scope with no function, in which names stay as they are. */
typedef struct Scope {
    const struct Scope *caller;
    const Onnx__Function *function;
    const Onnx__Node *call;
    const char *prefix;     /* of the names that are the call's own */
    LIST(Binding) bindings; /* sorted */
    int opset;
} Scope;

static Status copy_graph(Inliner *inliner, const Scope *scope, Onnx__Graph **graph);
static Status add_nodes(Inliner *inliner, const Scope *scope, Onnx__Node **nodes, size_t count, Nodes *added);

static Status spend(Inliner *inliner, size_t steps)
{
    inliner->steps += steps < MAX_STEPS ? (int)steps : MAX_STEPS;
    if (inliner->depth > MAX_DEPTH)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "functions and subgraphs may nest at most %d deep",
                            MAX_DEPTH);
    if (inliner->steps >= MAX_STEPS || inliner->arena->bytes > inliner->byte_limit)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "the model's functions expand to too many nodes");
    return OK;
}

static const char *plain_domain(const char *domain)
{
    return onnx_is_default_domain(domain) ? "" : domain;
}

static int compare_functions(const void *left, const void *right)
{
    const Onnx__Function *a = *(Onnx__Function *const *)left, *b = *(Onnx__Function *const *)right;
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(plain_domain(a->domain), plain_domain(b->domain));
    return order ? order : strcmp(a->overload, b->overload);
}

static const Onnx__Function *function_called(const Inliner *inliner, const Onnx__Node *node)
{
    const Onnx__Function *key =
        &(Onnx__Function){.name = node->op_type, .domain = node->domain, .overload = node->overload};
    Onnx__Function **found = bsearch(&key, inliner->functions, inliner->function_count,
                                     sizeof(Onnx__Function *), compare_functions);
    return found ? *found : NULL;
}

static int compare_bindings(const void *a, const void *b)
{
    return strcmp(((const Binding *)a)->formal, ((const Binding *)b)->formal);
}

static char *outer_name(Arena *arena, const Scope *scope, char *name)
{
    if (!scope->function || !*name)
        return name;
    const Binding key = {.formal = name}, *bound = NULL;
    if (scope->bindings.count)
        bound =
            bsearch(&key, scope->bindings.items, (size_t)scope->bindings.count, sizeof key, compare_bindings);
    return bound ? bound->actual : arena_format(arena, "%s%s", scope->prefix, name);
}

static char **outer_names(Arena *arena, const Scope *scope, char **names, size_t count)
{
    char **renamed = NEW_ARRAY(arena, char *, count);
    for (size_t i = 0; i < count; i++)
        renamed[i] = outer_name(arena, scope, names[i]);
    return renamed;
}

static Onnx__Attribute *find_attribute(Onnx__Attribute **attributes, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(attributes[i]->name, name) == 0)
            return attributes[i];
    return NULL;
}

/* Adds nothing for a reference to an attribute that has no value. */
static Status add_attribute(Inliner *inliner, const Scope *scope, const Onnx__Attribute *attribute,
                            Onnx__Node *node)
{
    const Onnx__Attribute *value = attribute;
    const Scope outermost = {0}, *home = scope;
    if (*attribute->reference && scope->function) {
        const Onnx__Function *function = scope->function;
        TRY(spend(inliner, scope->call->n_attributes + function->n_defaults));
        value = find_attribute(scope->call->attributes, scope->call->n_attributes, attribute->reference);
        if (value)
            home = &outermost; /* its names are already the outer ones */
        else
            value = find_attribute(function->defaults, function->n_defaults, attribute->reference);
    }
    if (!value)
        return OK;
    Onnx__Attribute *copy = arena_copy(inliner->arena, value, sizeof *value);
    copy->name = attribute->name;
    node->attributes[node->n_attributes++] = copy;
    return copy->graph ? copy_graph(inliner, home, &copy->graph) : OK;
}

static Status copy_node(Inliner *inliner, const Scope *scope, const Onnx__Node *source, Onnx__Node **out_node)
{
    Arena *arena = inliner->arena;
    TRY(spend(inliner, 1 + source->n_inputs + source->n_outputs + source->n_attributes));
    Onnx__Node *node = *out_node = arena_copy(arena, source, sizeof *source);
    if (scope->function) {
        node->name = arena_format(arena, "%.*s/%s", MAX_QUOTED_NAME, onnx_node_name(scope->call),
                                  onnx_node_name(source));
        node->opset = source->opset ? source->opset : scope->opset;
    }
    node->inputs = outer_names(arena, scope, source->inputs, source->n_inputs);
    node->outputs = outer_names(arena, scope, source->outputs, source->n_outputs);
    node->attributes = NEW_ARRAY(arena, Onnx__Attribute *, source->n_attributes);
    node->n_attributes = 0;
    for (size_t i = 0; i < source->n_attributes; i++)
        TRY(add_attribute(inliner, scope, source->attributes[i], node));
    return OK;
}

static Onnx__Value **copy_values(Arena *arena, const Scope *scope, Onnx__Value **values, size_t count)
{
    Onnx__Value **copies = NEW_ARRAY(arena, Onnx__Value *, count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = arena_copy(arena, values[i], sizeof *values[i]);
        copies[i]->name = outer_name(arena, scope, values[i]->name);
    }
    return copies;
}

static Status copy_graph(Inliner *inliner, const Scope *scope, Onnx__Graph **graph)
{
    Arena *arena = inliner->arena;
    const Onnx__Graph *source = *graph;
    TRY(spend(inliner, source->n_inputs + source->n_outputs + source->n_initializers));
    Onnx__Graph *copy = *graph = arena_copy(arena, source, sizeof *source);
    copy->inputs = copy_values(arena, scope, source->inputs, source->n_inputs);
    copy->outputs = copy_values(arena, scope, source->outputs, source->n_outputs);
    copy->initializers = NEW_ARRAY(arena, Onnx__Tensor *, source->n_initializers);
    for (size_t i = 0; i < source->n_initializers; i++) {
        copy->initializers[i] = arena_copy(arena, source->initializers[i], sizeof(Onnx__Tensor));
        copy->initializers[i]->name = outer_name(arena, scope, source->initializers[i]->name);
    }
    Nodes nodes = {0};
    TRY(add_nodes(inliner, scope, source->nodes, source->n_nodes, &nodes));
    copy->nodes = nodes.items;
    copy->n_nodes = (size_t)nodes.count;
    return OK;
}

/* An output that the call leaves out is one of the function's own names. */
static Status bind_names(Inliner *inliner, Scope *scope)
{
    const Onnx__Function *function = scope->function;
    const Onnx__Node *call = scope->call;
    if (call->n_inputs > function->n_inputs || call->n_outputs > function->n_outputs)
        return status_error(STATUS_INVALID_ARGUMENT, "the function has only %zu inputs and %zu outputs",
                            function->n_inputs, function->n_outputs);
    TRY(spend(inliner, function->n_inputs + function->n_outputs));
    for (size_t i = 0; i < function->n_inputs; i++)
        LIST_PUSH(inliner->arena, scope->bindings,
                  (Binding){function->inputs[i], i < call->n_inputs ? call->inputs[i] : ""});
    for (size_t i = 0; i < call->n_outputs; i++)
        if (*call->outputs[i])
            LIST_PUSH(inliner->arena, scope->bindings, (Binding){function->outputs[i], call->outputs[i]});
    Binding *bindings = scope->bindings.items;
    if (bindings)
        qsort(bindings, (size_t)scope->bindings.count, sizeof *bindings, compare_bindings);
    for (int i = 1; bindings && i < scope->bindings.count; i++)
        if (compare_bindings(&bindings[i - 1], &bindings[i]) == 0)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "the function has two inputs or outputs named \"%s\"", bindings[i].formal);
    return OK;
}

static Status read_opset(Inliner *inliner, Scope *scope)
{
    const Onnx__Function *function = scope->function;
    TRY(spend(inliner, function->n_opsets));
    TRY(onnx_read_opset(function->opsets, function->n_opsets, &scope->opset));
    if (scope->opset)
        inliner->opset = scope->opset;
    return OK;
}

static Status add_call(Inliner *inliner, Scope scope, Nodes *added)
{
    const Onnx__Function *function = scope.function;
    for (const Scope *outer = scope.caller; outer; outer = outer->caller)
        if (outer->function == function)
            return status_error(STATUS_INVALID_ARGUMENT, "the function calls itself");
    scope.prefix =
        arena_format(inliner->arena, "%.*s#%d/", MAX_QUOTED_NAME / 4, function->name, inliner->calls++);
    TRY(read_opset(inliner, &scope));
    TRY(bind_names(inliner, &scope));
    return add_nodes(inliner, &scope, function->nodes, function->n_nodes, added);
}

static Status add_nodes(Inliner *inliner, const Scope *scope, Onnx__Node **nodes, size_t count, Nodes *added)
{
    inliner->depth++;
    for (size_t i = 0; i < count; i++) {
        Onnx__Node *node = NULL;
        TRY(copy_node(inliner, scope, nodes[i], &node));
        Scope inner = {.caller = scope, .function = function_called(inliner, node), .call = node};
        if (!inner.function) {
            LIST_PUSH(inliner->arena, *added, node);
            continue;
        }
        Status status = add_call(inliner, inner, added);
        TRY(scope->function ? status : onnx_node_context(status, node));
    }
    inliner->depth--;
    return OK;
}

static Status sort_functions(Inliner *inliner, const Onnx__Model *model)
{
    Onnx__Function **sorted =
        arena_copy(inliner->arena, model->functions, model->n_functions * sizeof(Onnx__Function *));
    qsort(sorted, model->n_functions, sizeof(Onnx__Function *), compare_functions);
    for (size_t i = 1; i < model->n_functions; i++)
        if (compare_functions(&sorted[i - 1], &sorted[i]) == 0)
            return status_error(STATUS_INVALID_ARGUMENT, "the function %s is defined twice", sorted[i]->name);
    inliner->functions = sorted;
    inliner->function_count = model->n_functions;
    return OK;
}

/* A graph that only calls functions need not name the default domain. A later entry wins, so this goes first.
 */
static void add_fallback_opset(Arena *arena, Onnx__Model *model, int64_t version)
{
    Onnx__Opset **opsets = NEW_ARRAY(arena, Onnx__Opset *, model->n_opsets + 1);
    opsets[0] = NEW(arena, Onnx__Opset);
    onnx__opset__init(opsets[0]);
    opsets[0]->version = version;
    for (size_t i = 0; i < model->n_opsets; i++)
        opsets[i + 1] = model->opsets[i];
    model->opsets = opsets;
    model->n_opsets++;
}

Status onnx_inline_functions(Arena *arena, const Onnx__Model **model)
{
    if ((*model)->n_functions == 0)
        return OK;
    Inliner inliner = {.arena = arena, .byte_limit = arena->bytes + MAX_BYTES};
    Onnx__Model *copy = arena_copy(arena, *model, sizeof **model);
    TRY(sort_functions(&inliner, copy));
    TRY(copy_graph(&inliner, &(Scope){0}, &copy->graph));
    if (inliner.opset)
        add_fallback_opset(arena, copy, inliner.opset);
    *model = copy;
    return OK;
}
