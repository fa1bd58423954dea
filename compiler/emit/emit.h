/* Prints a kernel as source. Unless it is hand-written, the text holds generated names and numbers only, so
 * equal work gives equal text and shares one cache entry. */
#pragma once

#include "compiler/lower/loops.h"
#include "compiler/plan/target.h"

typedef struct {
    const char *text;
    Buffers arguments; /* the results first */
    int result_count;
    Exprs dims; /* the sizes that it is passed */
} KernelSource;

/* The kernel must have been through the passes of lower.h that suit its target. */
KernelSource emit_kernel(Arena *arena, const Kernel *kernel, const Target *target);
