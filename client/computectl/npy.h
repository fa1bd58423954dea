/* NumPy's .npy format, which has no bf16 of its own. */
#pragma once

#include "common/bytes.h"
#include "common/tensor.h"

/* Reads versions 1 to 3, in either byte order, row- or column-major. Two bytes of no type, which is how
 * ml_dtypes saves it, read as bf16. The tensor keeps its name; its data is in `file` or in `arena`. */
MUST_USE Status npy_decode(Arena *arena, Bytes file, Tensor *out_tensor);

typedef struct {
    size_t offset; /* of the elements */
    bool big_endian, column_major;
} NpyStorage;

/* For reading a file piece by piece. `start` is enough of it to hold the header. The tensor gets no data. */
MUST_USE Status npy_decode_header(Arena *arena, Bytes start, size_t file_size, Tensor *out_tensor,
                                  NpyStorage *out_storage);

/* Gives a tensor that has its type and shape the elements of a file, of whatever format, that ends with them.
 */
MUST_USE Status npy_take_elements(Arena *arena, Bytes file, NpyStorage storage, Tensor *tensor);

/* Where the file has the element that is at `index` in row-major order. */
size_t npy_element_offset(const Tensor *tensor, NpyStorage storage, int64_t index);

/* A file is these two, one after the other. bf16 is widened to f32. */
typedef struct {
    Bytes header, data;
} NpyFile;

NpyFile npy_encode(Arena *arena, const Tensor *tensor);
