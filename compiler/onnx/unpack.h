/* From an ONNX file's bytes to its messages, within bounds on memory and nesting. */
#pragma once

#include "compiler/function.h"
#include "proto/onnx.pb-c.h"

/* The messages live in `arena`. Each Span in them lies within the file. */
MUST_USE Status onnx_unpack(Arena *arena, SourceFile file, const Onnx__Model **out_model);
