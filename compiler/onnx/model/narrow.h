/* Weights of 4 and 2 bits. */
#pragma once

#include "common/bytes.h"
#include "common/tensor.h"
#include "proto/onnx.pb-c.h"

/* Gives each element a byte, in those initializers that only DequantizeLinear reads. To any other reader the
 * type's range could matter, so those keep their type, which we lack. */
MUST_USE Status narrow_widen_weights(Arena *arena, Bytes file, Onnx__Model *model);
