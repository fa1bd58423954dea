/* Which of a model's initializers training changes. */
#pragma once

#include "compiler/function.h"

typedef struct {
    LIST(Tensor) tensors; /* f32: the weights, and then BatchNormalization's running statistics */
    int weight_count;
} Learned;

/* A weight is an f32 initializer of the main graph that has an axis, and that no node takes as a setting. It
 * fails if there is none. The tensors' data lives in `arena`, or in the file. */
MUST_USE Status onnx_list_learned(Arena *arena, SourceFile file, Learned *out_learned);
