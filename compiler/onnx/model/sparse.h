/* Sparse weights. No kernel gains from them, so they become ordinary ones as the model is read. */
#pragma once

#include "common/bytes.h"
#include "proto/onnx.pb-c.h"

/* Each graph's sparse initializers join its others, and a Constant's `sparse_value` becomes its `value`. */
MUST_USE Status sparse_make_dense(Arena *arena, Bytes file, Onnx__Model *model);
