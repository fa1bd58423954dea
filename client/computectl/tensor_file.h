/* Files of tensors: NumPy's .npy and .npz, IDX, and ONNX's .pb. */
#pragma once

#include "common/tensor.h"

typedef LIST(Tensor) Tensors;

/* Whether the path's ending says that its tensors have names of their own. */
bool tensor_file_has_names(const char *path);

/* Gives every tensor of such a file. */
MUST_USE Status tensor_file_read_all(Arena *arena, const char *path, Tensors *out_tensors);

/* Gives the tensor for the input `name`: the file's only one, or else the one of that name. FILE.npz:ARRAY
 * picks another. */
MUST_USE Status tensor_file_read(Arena *arena, const char *path, const char *name, Tensor *out_tensor);

/* The same for a file of any size, which is mapped for as long as the process lasts. */
MUST_USE Status tensor_file_map(Arena *arena, const char *path, const char *name, Tensor *out_tensor);
