/* From a model's bytes to its messages. */
#pragma once

#include "compiler/function.h"
#include "proto/onnx.pb-c.h"

/* `file` is an ONNX file, or a bundle of one and its external files or its members, which become functions.
 * The messages live in `arena`. No tensor in them is external or sparse any more, and each Span lies within
 * `file`. */
MUST_USE Status onnx_unpack(Arena *arena, SourceFile file, const Onnx__Model **out_model);
