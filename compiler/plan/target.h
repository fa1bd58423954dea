/* What the compiler knows of a device. Plain data, so that it can be sent to a process and compared. */
#pragma once

#include <stdint.h>

typedef enum { ISA_GENERIC, ISA_NEON, ISA_AVX2, ISA_AVX512 } Isa;

typedef struct {
    Isa isa;
    int32_t vector_lanes;     /* f32 values in a vector register */
    int32_t vector_registers; /* how many of those there are */
    int32_t threads;
    int32_t l1_bytes, l2_bytes; /* data caches, for one thread */
} Target;

/* A typical processor with that instruction set. A back end overwrites what it can measure. */
Target target_for_isa(Isa isa);

/* "generic", "neon", "avx2" or "avx512". */
const char *isa_name(Isa isa);
