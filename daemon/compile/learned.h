/* The tensors that training changes in a model, on their way from a compile process. */
#pragma once

#include "common/bytes.h"
#include "compiler/onnx/learned.h"

/* Does the work of TASK_LEARNED. */
MUST_USE Status learned_encode(Arena *arena, const FunctionCall *call, Bytes *out_output);

/* The result points into `output`, and into `file`, which is the function's snapshot. */
MUST_USE Status learned_decode(Arena *arena, Bytes output, Bytes file, Learned *out_learned);
