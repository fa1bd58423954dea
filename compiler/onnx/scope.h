/* The named values of an ONNX graph. A subgraph also sees those of the graphs around it. */
#pragma once

#include "compiler/graph/stage.h"
#include "proto/onnx.pb-c.h"

/* An initializer, an input, or an output of a node. */
typedef struct {
    const char *name;
    enum { FROM_INITIALIZER = -2, FROM_INPUT = -1 } source; /* or the node's number */
    Stage *stage;                                           /* once it is imported */
} ScopeValue;

typedef struct ValueScope {
    const Onnx__Graph *graph;
    const struct ValueScope *outer;
    LIST(ScopeValue) values; /* sorted by name */
    int node;                /* the one that is being checked or imported */
} ValueScope;

/* Fails if a name is defined twice. An input that is also an initializer is a constant. */
MUST_USE Status scope_open(Arena *arena, const Onnx__Graph *graph, const ValueScope *outer,
                           ValueScope *out_scope);

/* The innermost of that name, or NULL. */
ScopeValue *scope_find(const ValueScope *scope, const char *name);

/* Checks that the graph and its subgraphs read only values that are made before. */
MUST_USE Status scope_check_order(Arena *arena, ValueScope *scope);

/* Appends the stages that the current node, the later ones or the graph's outputs name. */
void scope_list_live(Arena *arena, const ValueScope *scope, Stages *live);
