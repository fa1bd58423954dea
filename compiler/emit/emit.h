/* Prints a kernel as source. The text holds generated names and numbers only, never a user's words, so equal
 * work gives equal text and shares one cache entry. */
#pragma once

#include "compiler/lower/loops.h"
#include "compiler/plan/target.h"

typedef struct {
    const char *text;
    Buffers arguments; /* the result first */
    Exprs dims;        /* the sizes that it is passed */
} KernelSource;

/* The kernel's loops must be unrolled and vectorised already. */
KernelSource emit_kernel(Arena *arena, const Kernel *kernel, const Target *target);
