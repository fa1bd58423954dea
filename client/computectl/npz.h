/* NumPy's .npz format: a zip archive of .npy files, stored or deflated. */
#pragma once

#include "common/bytes.h"
#include "common/tensor.h"

typedef LIST(const char *) ArrayNames;

bool npz_is_one(Bytes file);

/* In the archive's order, without their ".npy". */
MUST_USE Status npz_list(Arena *arena, Bytes file, ArrayNames *out_names);

/* `name` is one of those. The tensor keeps its own name, and its data is in `arena`. */
MUST_USE Status npz_decode(Arena *arena, Bytes file, const char *name, Tensor *out_tensor);
