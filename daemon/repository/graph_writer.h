/* Writes the small ONNX model that joins an ensemble's steps. All of it lives in the arena. */
#pragma once

#include "common/bytes.h"
#include "compiler/function.h"
#include "proto/onnx.pb-c.h"

/* Its owner sets the arena. */
typedef struct {
    Arena *arena;
    LIST(Onnx__Node *) nodes;
    LIST(Onnx__Tensor *) constants;
    LIST(Onnx__Value *) inputs, outputs;
    int name_count;
} GraphWriter;

/* A value's name that nothing else has. */
const char *graph_writer_name(GraphWriter *writer, const char *hint);

void graph_writer_input(GraphWriter *writer, const Parameter *parameter, bool has_batch);
void graph_writer_output(GraphWriter *writer, const Parameter *parameter, bool has_batch, const char *value);
Onnx__Node *graph_writer_node(GraphWriter *writer, const char *operation, Names inputs, Names outputs);

/* Gives the reshaped value. The open axes are paired from the last, and any more that `to` has get a size
 * of 1.
 */
const char *graph_writer_reshape(GraphWriter *writer, const char *value, const Parameter *from,
                                 const Parameter *to);

Bytes graph_writer_finish(GraphWriter *writer);
