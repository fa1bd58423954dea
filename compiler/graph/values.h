/* The outputs of a function's nodes, which the front ends note for a dump. */
#pragma once

#include "compiler/function.h"
#include "compiler/graph/stage.h"

/* Which output of which execution of a node. */
typedef struct {
    const char *node;
    int port;
    int64_t order; /* how many nodes ran before it, whether or not they are dumped */
} ValueLabel;

typedef struct {
    ValueLabel label;
    Stage *stage;
} NodeValue;

typedef struct {
    Arena *arena;
    Names globs;           /* only the nodes that match one; all if there are none */
    LIST(NodeValue) noted; /* in the order of execution */
    int node_count;        /* of the nodes that have run */
} NodeValues;

/* Notes a node that has been imported. `outputs` has NULL for a port with no tensor. `values` may be NULL. */
void values_note(NodeValues *values, NodeName node, Stage *const *outputs, int output_count);

/* Forgets the nodes so far, since they ran in an earlier part of the function. `values` may be NULL. */
void values_restart(NodeValues *values);
