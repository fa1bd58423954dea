/* Imports the nodes of a graph: the model's own, or one that is an attribute of a node. */
#pragma once

#include "compiler/lang/lang.h"
#include "compiler/onnx/node.h"
#include "compiler/onnx/scope.h"

typedef struct Importer {
    Node common;       /* what all nodes have alike */
    ValueScope *scope; /* the innermost */
    Callees callees;
    OpSchedules *schedules;
    struct Learning *learning; /* NULL unless the model is being trained */
} Importer;

/* The scope's inputs and initializers must have their stages. */
MUST_USE Status importer_add_nodes(Importer *importer, ValueScope *scope);

/* Gives the stages of a subgraph's outputs. `inputs` has one for each of its inputs that is no initializer.
 */
MUST_USE Status subgraph_import(Node *node, const Onnx__Graph *graph, Stages inputs, Stages *out_outputs);
