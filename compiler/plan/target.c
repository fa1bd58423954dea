#include "compiler/plan/target.h"

static const struct {
    const char *name;
    int lanes, registers, l2_kibibytes;
} isas[] = {
    [ISA_GENERIC] = {"generic", 4, 16, 512},
    [ISA_NEON] = {"neon", 4, 32, 1024},
    [ISA_AVX2] = {"avx2", 8, 16, 512},
    [ISA_AVX512] = {"avx512", 16, 32, 1024},
};

Target target_for_isa(Isa isa)
{
    return (Target){.isa = isa,
                    .vector_lanes = isas[isa].lanes,
                    .instructions = 1 << INSTRUCTION_DOT_SHORTS,
                    .vector_registers = isas[isa].registers,
                    .threads = 8,
                    .l1_bytes = 32 * 1024,
                    .l2_bytes = isas[isa].l2_kibibytes * 1024};
}

/* Every card since sm_50 has these limits. The multiprocessors are those of each generation's server card. */
Target target_for_cuda(int architecture)
{
    return (Target){.kind = TARGET_CUDA,
                    .vector_lanes = 4,
                    .threads = 1,
                    .gpu = {.architecture = architecture,
                            .features = GPU_HAS_F64 | GPU_HAS_SHUFFLE,
                            .units = architecture >= 90   ? 132
                                     : architecture >= 80 ? 108
                                                          : 40,
                            .warp = 32,
                            .block_threads = 1024,
                            .block_limits = {1024, 1024, 64},
                            .shared_bytes = 48 * 1024,
                            .local_bytes = 64 * 1024,
                            .thread_registers = 255}};
}

Target target_for_opencl(void)
{
    return (Target){.kind = TARGET_OPENCL,
                    .vector_lanes = 4,
                    .threads = 1,
                    .gpu = {.features = GPU_HAS_F64,
                            .units = 32,
                            .warp = 32,
                            .block_threads = 256,
                            .block_limits = {256, 256, 64},
                            .shared_bytes = 32 * 1024,
                            .local_bytes = 4 * 1024,
                            .thread_registers = 64}};
}

const char *target_kind_name(TargetKind kind)
{
    static const char *const names[] = {
        [TARGET_CPU] = "cpu", [TARGET_CUDA] = "cuda", [TARGET_OPENCL] = "opencl"};
    return names[kind];
}

const char *isa_name(Isa isa)
{
    return isas[isa].name;
}
