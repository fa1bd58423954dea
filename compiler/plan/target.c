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
                    .vector_registers = isas[isa].registers,
                    .threads = 8,
                    .l1_bytes = 32 * 1024,
                    .l2_bytes = isas[isa].l2_kibibytes * 1024};
}

const char *isa_name(Isa isa)
{
    return isas[isa].name;
}
