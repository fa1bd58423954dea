/* OpenCL C 1.2. Sixteen-bit floats are only stored, so it needs no half arithmetic. */
#include <inttypes.h>

#include "compiler/emit/dialect.h"
#include "compiler/plan/plan.h"

// clang-format off
#define UNARY(name, builtin) \
    {name "_f32", 0, "f32 " name "_f32(f32 a) { return " builtin "(a); }"}, \
    {name "_f64", 0, "f64 " name "_f64(f64 a) { return " builtin "(a); }"}

static const Routine routines[] = {
    /* Macros, since a function's pointers belong to one address space. */
    {"load4_$T", 0, "#define load4_$T(r, p) vstore4(vload4(0, p), 0, r)"},
    {"store4_$T", 0, "#define store4_$T(p, r) vstore4(vload4(0, r), 0, p)"},

    {"report", 0, "void report(__global i64 *fault, i32 tag, i64 index, i64 size) {\n"
     "  if (atomic_cmpxchg((volatile __global int *)(fault + 2), 0, tag) == 0) fault[0] = index, fault[1] = size;\n}"},

    UNARY("abs", "fabs"), UNARY("floor", "floor"), UNARY("ceil", "ceil"), UNARY("round", "rint"),
    UNARY("sqrt", "sqrt"), UNARY("exp", "exp"), UNARY("log", "log"), UNARY("tanh", "tanh"),
    UNARY("erf", "erf"), UNARY("sin", "sin"), UNARY("cos", "cos"),
    {"pow_$T", 0, "$T pow_$T($T a, $T b) { return pow(a, b); }"},
    {"fmod_$T", 0, "$T fmod_$T($T a, $T b) { return fmod(a, b); }"},

    {"to_bits", 0, "u32 to_bits(f32 a) { return as_uint(a); }"},
    {"from_bits", 0, "f32 from_bits(u32 a) { return as_float(a); }"},
    {"widen_f16", 0, "f32 widen_f16(f16 a) { return vload_half(0, (const half *)&a); }"},
    {"narrow_f16", 0, "f16 narrow_f16(f32 a) { f16 r; vstore_half_rte(a, 0, (half *)&r); return r; }"},
    {0},
};
// clang-format on

static void print_head(Text *text, const KernelNeeds *needs)
{
    const int64_t *threads = needs->threads;
    text_format(text,
                "__kernel __attribute__((reqd_work_group_size(%" PRId64 ", %" PRId64 ", %" PRId64
                "))) void " GPU_KERNEL_SYMBOL,
                threads[0], threads[1], threads[2]);
}

static const GpuSpellings spellings = {
    .block_index = {"get_group_id(0)", "get_group_id(1)", "get_group_id(2)"},
    .thread_index = {"get_local_id(0)", "get_local_id(1)", "get_local_id(2)"},
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE)",
    .shared = "__local __attribute__((aligned(16)))",
    .print_head = print_head,
    .global = "__global ",
    .restricted = "restrict",
    .passes_offsets = true,
};

/* A device with no doubles is never given a kernel that computes in f64, and its routines make do with f32.
 */
const Dialect dialect_opencl = {
    .preamble = "typedef char i8; typedef short i16; typedef int i32; typedef long i64;\n"
                "typedef uchar u8, boolean; typedef ushort u16, f16, bf16;\n"
                "typedef uint u32; typedef ulong u64; typedef float f32;\n"
                "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\ntypedef double f64;\n"
                "#else\ntypedef float f64;\n#endif\n",
    .inlined = "static inline __attribute__((always_inline)) ",
    .unroll = "#pragma unroll",
    .routines = routines,
    .gpu = &spellings,
};
