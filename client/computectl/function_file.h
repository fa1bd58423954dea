/* An F operand that names a file: `model.onnx`, `ops.op`, or `ops.op:NAME` for one op. */
#pragma once

#include "client/computectl/session.h"

typedef struct {
    const char *path;
    const char *only; /* NULL for all that it holds */
} FunctionFile;

/* False if `operand` is a function's name instead. */
bool function_file_parse(Arena *arena, const char *operand, FunctionFile *out_file);

/* `flags` are those of `compute_load`. */
MUST_USE Status function_file_upload(Session *session, FunctionFile file, unsigned flags,
                                     json_t **out_report);
