/* The IDX format, in which MNIST and its relatives come. */
#pragma once

#include "common/bytes.h"
#include "common/tensor.h"

bool idx_is_one(Bytes file);

/* The tensor keeps its name; its data is in `file` or in `arena`. */
MUST_USE Status idx_decode(Arena *arena, Bytes file, Tensor *out_tensor);
