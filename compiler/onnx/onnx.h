/* The ONNX front end. It only translates, and knows no target. model/ reads and checks the file, the files
 * here walk its nodes, operators/ makes each node's stages, and support/ holds what operators share. */
#pragma once

#include "compiler/lang/lang.h"
#include "compiler/segment/part.h"

/* Checks a model and gives its signature, less the name. UNIMPLEMENTED names every operator that we lack,
 * unless the model calls ops: see `Signature.lacks`. */
MUST_USE Status onnx_describe(Arena *arena, SourceFile file, Signature *out_signature);

/* The first is node 1 of the model's graph. */
MUST_USE Status onnx_list_nodes(Arena *arena, const FunctionCall *call, NodeNames *out_nodes);

/* Builds the model's stages in an empty graph. Weights are not copied: their data points into the file. The
 * ops that it calls add to `schedules`. The graph is of the call's next part, which is mostly the whole. */
MUST_USE Status onnx_import(Graph *graph, const FunctionCall *call, OpSchedules *schedules, Part *out_part);

/* The same for a model that is being trained, in a graph that has the inputs of `learning` already. The
 * model's own follow them. It fails unless the graph is of the whole. */
struct Learning;
MUST_USE Status onnx_import_learning(Graph *graph, const FunctionCall *call, OpSchedules *schedules,
                                     struct Learning *learning);
