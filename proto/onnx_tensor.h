/* ONNX's element types, and the tensors that a file holds. */
#pragma once

#include "common/bytes.h"
#include "common/tensor.h"
#include "proto/onnx.pb-c.h"

MUST_USE Status onnx_element_type(int64_t code, DType *out_type);
int onnx_element_code(DType type);

/* Gives all but the data. */
MUST_USE Status onnx_tensor_describe(const Onnx__Tensor *stored, Tensor *out_tensor);

/* The data points into the file wherever that holds it as one array, and otherwise into `arena`. */
MUST_USE Status onnx_tensor_read(Arena *arena, Bytes file, const Onnx__Tensor *stored, Tensor *out_tensor);
