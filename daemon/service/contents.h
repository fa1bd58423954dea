/* Inputs that come as lists of numbers rather than as raw bytes. */
#pragma once

#include "common/tensor.h"
#include "proto/inference.pb-c.h"

/* `contents` may be NULL. */
bool contents_are_present(const Inference__InferTensorContents *contents);

/* Sets the data of a tensor whose type and shape are known. It may point into `contents`. */
MUST_USE Status contents_convert(Arena *arena, const Inference__InferTensorContents *contents,
                                 Tensor *tensor);
