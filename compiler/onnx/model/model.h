/* An ONNX file, checked as far as is possible without a request. */
#pragma once

#include "compiler/function.h"
#include "compiler/onnx/scope.h"

enum { OLDEST_OPSET = 6, NEWEST_OPSET = 27 };

typedef struct {
    SourceFile file;
    const Onnx__Graph *graph;
    int opset; /* of the default domain */
    LIST(Tensor) initializers;
    ValueScope scope;
    Signature signature;
    const char *lacks; /* the list that an UNIMPLEMENTED gave */
} OnnxModel;

/* On success every node calls an op or fits its row of the operator table, and reads only values made before
 * it. The model lives in `arena`, and points into the file. */
MUST_USE Status onnx_model_read(Arena *arena, SourceFile file, OnnxModel *out_model);

/* The version of the default domain, if the list has one. */
MUST_USE Status onnx_read_opset(Onnx__Opset *const *opsets, size_t count, int *out_opset);

/* Its own, or else its first output's. */
const char *onnx_node_name(const Onnx__Node *node);

/* Puts the node's name before a failure's message, consuming it. */
MUST_USE Status onnx_node_context(Status status, const Onnx__Node *node);
