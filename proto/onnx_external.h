/* Where a model keeps the weights that are not in its own file. */
#pragma once

#include "common/bytes.h"
#include "proto/onnx.pb-c.h"

typedef struct {
    const char *location; /* relative to the model's folder, with no ".." in it */
    int64_t offset;
    int64_t length; /* 0 where none is given */
} ExternalPlace;

typedef LIST(const char *) ExternalFiles;

MUST_USE Status onnx_external_place(const Onnx__Tensor *stored, ExternalPlace *out_place);

/* The distinct locations that a model names, sorted. A file that is no model names none: whoever reads it
 * next says what is wrong. */
MUST_USE Status onnx_external_files(Arena *arena, Bytes model, ExternalFiles *out_files);
