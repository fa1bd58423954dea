/* The tensors of a model that `onnx_unpack` has read. */
#pragma once

#include "compiler/function.h"
#include "proto/onnx_tensor.h"

MUST_USE static inline Status onnx_read_tensor(Arena *arena, SourceFile file, const Onnx__Tensor *stored,
                                               Tensor *out_tensor)
{
    return onnx_tensor_read(arena, (Bytes){file.bytes, file.size}, stored, out_tensor);
}
