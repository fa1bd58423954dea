/* A dense, row-major tensor of known shape. It owns nothing. */
#pragma once

#include "common/dtype.h"
#include "common/text.h"

enum { MAX_RANK = 12 };

typedef struct {
    const char *name;
    DType type;
    int rank;
    int64_t shape[MAX_RANK];
    void *data; /* NULL where only the type and shape matter; may be unaligned */
} Tensor;

/* These give -1 if a size is negative, or if the sizes that are not zero multiply past 2^62. */
int64_t tensor_count(const Tensor *tensor);
int64_t tensor_bytes(const Tensor *tensor);

/* "f32[1, 3]" */
void tensor_print_type(Text *text, const Tensor *tensor);
const char *tensor_type_string(Arena *arena, const Tensor *tensor);
