/* Copies a file of model_dir, so that nothing done to the file later can reach its function. */
#pragma once

#include "compiler/function.h"

/* Gives a sealed memfd. For a model with external files it is a bundle of them all. `name` is for messages.
 */
MUST_USE Status source_copy(Arena *arena, FunctionKind kind, const char *path, const char *name,
                            int *out_memfd);
