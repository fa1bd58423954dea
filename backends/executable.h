/* A plan with the binaries of its kernels: what a compile process makes, and what a worker loads. */
#pragma once

#include "common/bytes.h"
#include "compiler/plan/plan.h"

typedef struct {
    Plan *plan;      /* with each kernel's key filled in */
    Bytes *binaries; /* one for each kernel */
} Executable;

/* Kernels' sources are left out. */
Bytes executable_encode(Arena *arena, const Executable *executable);

/* The result points into `bytes`. */
MUST_USE Status executable_decode(Arena *arena, Bytes bytes, Executable *out_executable);
