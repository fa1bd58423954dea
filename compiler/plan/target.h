/* What the compiler knows of a device. Plain data with no padding, so that it can be sent to a process and
 * compared. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/dtype.h"

typedef enum { TARGET_CPU, TARGET_CUDA, TARGET_OPENCL } TargetKind;

typedef enum { ISA_GENERIC, ISA_NEON, ISA_AVX2, ISA_AVX512 } Isa;

/* See instruction.h. */
typedef enum {
    INSTRUCTION_DOT_BYTES,
    INSTRUCTION_DOT_SHORTS,
    INSTRUCTION_DOT_BF16,
    INSTRUCTION_COUNT
} InstructionId;

typedef enum {
    GPU_HAS_F64 = 1 << 0,
    GPU_HAS_SHUFFLE = 1 << 1, /* the threads of a warp can read one another's registers */
    GPU_HAS_GEMM = 1 << 2,    /* its back end can run VENDOR_GEMM */
} GpuFeature;

typedef struct {
    int32_t architecture; /* CUDA's: 90 for sm_90 */
    uint32_t model;    /* where binaries suit one kind of device and driver, tells those apart; 0 for any */
    uint32_t features; /* a bit for each GpuFeature */
    int32_t units;     /* multiprocessors */
    int32_t warp;      /* threads that run in step */
    int32_t block_threads, block_limits[3]; /* the most threads in a block: in all, and along x, y and z */
    int32_t shared_bytes;                   /* that a kernel may declare */
    int32_t local_bytes;                    /* for a thread's own arrays */
    int32_t thread_registers;               /* of 32 bits, that a thread can use without spilling */
} GpuTarget;

typedef struct {
    TargetKind kind;
    int32_t vector_lanes;  /* f32 values in a vector register, or in a GPU's widest load */
    uint32_t instructions; /* a bit for each InstructionId */

    /* A CPU's. A GPU has one thread here, and zero for the rest. */
    Isa isa;
    int32_t vector_registers;
    int32_t threads;
    int32_t l1_bytes, l2_bytes; /* data caches, for one thread */

    GpuTarget gpu;
} Target;

/* A typical device of each kind. A back end overwrites what it can measure. */
Target target_for_isa(Isa isa);
Target target_for_cuda(int architecture);
Target target_for_opencl(void);

static inline bool target_is_gpu(const Target *target)
{
    return target->kind != TARGET_CPU;
}

static inline bool target_has_instruction(const Target *target, InstructionId id)
{
    return target->instructions >> id & 1;
}

/* Whether VENDOR_GEMM can take operands of this float type. cuBLASLt has no bf16 before sm_80. */
static inline bool target_has_gemm_for(const Target *target, DType type)
{
    return (target->gpu.features & GPU_HAS_GEMM) && (type != DTYPE_BF16 || target->gpu.architecture >= 80);
}

/* What `precision=mixed` rounds to: bf16 where the device can multiply those, and otherwise f16, which keeps
 * three more bits. */
static inline DType target_mixed_type(const Target *target)
{
    bool has_bf16 = target_has_instruction(target, INSTRUCTION_DOT_BF16) || target->gpu.architecture >= 80;
    return has_bf16 ? DTYPE_BF16 : DTYPE_F16;
}

/* "cpu", "cuda" or "opencl", as schedules and back ends have it. */
const char *target_kind_name(TargetKind kind);

/* "generic", "neon", "avx2" or "avx512". */
const char *isa_name(Isa isa);
