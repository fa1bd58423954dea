/* An INPUT operand: `name=file.npy`, `name=f32[2,3]` for random data, or `name=3` for an op's attribute; or
 * a bare `file.npz` or `file.pb`, whose tensors have names. */
#pragma once

#include "common/tensor.h"

typedef enum {
    INPUT_FILE,
    INPUT_RANDOM,
    INPUT_BOOL,
    INPUT_INTEGER,
    INPUT_FLOAT,
    INPUT_NAMED_TENSORS
} InputKind;

typedef struct {
    InputKind kind;
    const char *name; /* NULL for named tensors */
    union {
        const char *path;
        Tensor random; /* with no data yet */
        bool truth;
        int64_t integer;
        double real;
    };
} Input;

/* Touches no file. */
MUST_USE Status input_parse(Arena *arena, const char *operand, Input *out_input);

/* Reads or makes the tensor of a file or random input. Random data of over `data_limit` bytes is left NULL.
 */
MUST_USE Status input_tensor(Arena *arena, const Input *input, int64_t data_limit, Tensor *out_tensor);
