/* ONNX's element types, and the tensors that a file holds. */
#pragma once

#include "compiler/function.h"
#include "proto/onnx.pb-c.h"

MUST_USE Status onnx_element_type(int64_t code, DType *out_type);

/* The data points into the file wherever that holds it as one array, and otherwise into `arena`. */
MUST_USE Status onnx_read_tensor(Arena *arena, SourceFile file, const Onnx__Tensor *stored,
                                 Tensor *out_tensor);
