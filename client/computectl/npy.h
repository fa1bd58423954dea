/* NumPy's .npy format, which has no bf16 of its own. */
#pragma once

#include "common/bytes.h"
#include "common/tensor.h"

/* Reads versions 1 to 3, in either byte order, row- or column-major. Two bytes of no type, which is how
 * ml_dtypes saves it, read as bf16. The tensor keeps its name; its data is in `file` or in `arena`. */
MUST_USE Status npy_decode(Arena *arena, Bytes file, Tensor *out_tensor);

/* A file is these two, one after the other. bf16 is widened to f32. */
typedef struct {
    Bytes header, data;
} NpyFile;

NpyFile npy_encode(Arena *arena, const Tensor *tensor);
