/* CUDA C, as NVRTC takes it with no headers. It keeps to the part that is also C. */
#include <inttypes.h>

#include "compiler/emit/dialect.h"
#include "compiler/plan/plan.h"

// clang-format off
#define UNARY(name, libm) \
    {name "_f32", 0, "f32 " name "_f32(f32 a) { return " libm "f(a); }"}, \
    {name "_f64", 0, "f64 " name "_f64(f64 a) { return " libm "(a); }"}
#define BINARY(name) \
    {name "_f32", 0, "f32 " name "_f32(f32 a, f32 b) { return " name "f(a, b); }"}, \
    {name "_f64", 0, "f64 " name "_f64(f64 a, f64 b) { return " name "(a, b); }"}
#define MOVES(type, quad) \
    {"load4_" type, 0, "void load4_" type "(" type " *r, const " type " *p) { " quad " q = *(const " quad " *)p; r[0] = q.x, r[1] = q.y, r[2] = q.z, r[3] = q.w; }"}, \
    {"store4_" type, 0, "void store4_" type "(" type " *p, const " type " *r) { " quad " q; q.x = r[0], q.y = r[1], q.z = r[2], q.w = r[3]; *(" quad " *)p = q; }"}
#define WARP(name, combine) \
    {"warp_" name "_$T", 0, "$T warp_" name "_$T($T v, int width) {\n" \
     "#pragma unroll\n" \
     "  for (int distance = width / 2; distance; distance /= 2) { $T w = __shfl_xor_sync(0xffffffff, v, distance); v = " combine "; }\n" \
     "  return v;\n}"}

static const Routine routines[] = {
    MOVES("f32", "float4"), MOVES("i32", "int4"), MOVES("u32", "uint4"),
    MOVES("f16", "ushort4"), MOVES("bf16", "ushort4"), MOVES("i16", "ushort4"), MOVES("u16", "ushort4"),
    MOVES("i8", "uchar4"), MOVES("u8", "uchar4"), MOVES("boolean", "uchar4"),

    /* Halving shows which types are floats; the others go through u64, so that they wrap. */
    WARP("add", "($T)1 / 2 ? v + w : ($T)((u64)v + (u64)w)"),
    WARP("mul", "($T)1 / 2 ? v * w : ($T)((u64)v * (u64)w)"),
    WARP("max", "max_$T(v, w)"),
    WARP("min", "min_$T(v, w)"),

    {"report", 0, "void report(i64 *fault, i32 tag, i64 index, i64 size) { if (atomicCAS((int *)(fault + 2), 0, tag) == 0) fault[0] = index, fault[1] = size; }"},

    UNARY("abs", "fabs"), UNARY("floor", "floor"), UNARY("ceil", "ceil"), UNARY("round", "rint"),
    UNARY("sqrt", "sqrt"), UNARY("exp", "exp"), UNARY("log", "log"), UNARY("tanh", "tanh"),
    UNARY("erf", "erf"), UNARY("sin", "sin"), UNARY("cos", "cos"), BINARY("pow"), BINARY("fmod"),

    {"to_bits", 0, "u32 to_bits(f32 a) { return __float_as_uint(a); }"},
    {"from_bits", 0, "f32 from_bits(u32 a) { return __uint_as_float(a); }"},
    {"widen_f16", 0, "f32 widen_f16(f16 a) { f32 r; asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(r) : \"h\"(a)); return r; }"},
    {"narrow_f16", 0, "f16 narrow_f16(f32 a) { f16 r; asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(r) : \"f\"(a)); return r; }"},
    {0},
};
// clang-format on

/* Left alone, ptxas gives a large register tile just over half of a multiprocessor's registers, and then no
 * second block can run while the first waits at a barrier. Held to half, it still does not spill. */
static void print_head(Text *text, const KernelNeeds *needs)
{
    enum { UNIT_REGISTERS = 65536, WORKING_REGISTERS = 40 };
    int64_t all = needs->threads[0] * needs->threads[1] * needs->threads[2], share = UNIT_REGISTERS / 2 / all;
    bool just_fits_twice =
        needs->register_words + WORKING_REGISTERS <= share && 2 * needs->register_words > share;
    text_format(text, "extern \"C\" __global__ void __launch_bounds__(%" PRId64 "%s) " GPU_KERNEL_SYMBOL, all,
                just_fits_twice ? ", 2" : "");
}

static const GpuSpellings spellings = {
    .block_index = {"blockIdx.x", "blockIdx.y", "blockIdx.z"},
    .thread_index = {"threadIdx.x", "threadIdx.y", "threadIdx.z"},
    .barrier = "__syncthreads()",
    .shared = "__shared__ __align__(16)",
    .print_head = print_head,
    .global = "",
    .restricted = "__restrict__",
};

const Dialect dialect_cuda = {
    .preamble =
        "typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;\n"
        "typedef unsigned char u8, boolean; typedef unsigned short u16, f16, bf16;\n"
        "typedef unsigned u32; typedef unsigned long long u64; typedef float f32; typedef double f64;\n",
    .inlined = "static __device__ __forceinline__ ",
    .unroll = "#pragma unroll",
    .routines = routines,
    .gpu = &spellings,
};
