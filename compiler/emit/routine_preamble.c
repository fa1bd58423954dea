/* A 16-bit float that C cannot compute with is a struct, so that arithmetic on its bits is an error. */
#include "compiler/emit/routine_preamble.h"

static const char cpu_preamble[] =
    "#include <float.h>\n#include <limits.h>\n#include <math.h>\n#include <stdbool.h>\n#include <stddef.h>\n"
    "#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>\n"
    "typedef int8_t i8; typedef int16_t i16; typedef int32_t i32; typedef int64_t i64;\n"
    "typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;\n"
    "typedef float f32; typedef double f64; typedef struct { u16 bits; } bf16;\n"
    "#ifdef __FLT16_MAX__\ntypedef _Float16 f16;\n#else\ntypedef struct { u16 bits; } f16;\n#endif\n";

static const char gpu_types[] =
    "typedef signed char i8; typedef short i16; typedef int i32; typedef long i64;\n"
    "typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long u64;\n"
    "typedef float f32; typedef struct { u16 bits; } f16; typedef struct { u16 bits; } bf16;\n";

static const char cuda_words[] = "#define _Function static __device__ inline\n"
                                 "#define _Bits(x) __float_as_uint(x)\n"
                                 "#define _Real(x) __uint_as_float(x)\n";

static const char opencl_words[] = "#define _Function static inline\n"
                                   "#define _Bits(x) as_uint(x)\n"
                                   "#define _Real(x) as_float(x)\n";

/* Adding 0.5 to a value below 2^-14 leaves it, rounded to a multiple of 2^-24, in the low bits. */
static const char gpu_conversions[] =
    "_Function f32 f32_from_bf16(bf16 x) { return _Real((u32)x.bits << 16); }\n"
    "_Function bf16 bf16_from_f32(f32 x) {\n"
    "  u32 bits = _Bits(x);\n"
    "  bf16 y = {(u16)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16)};\n"
    "  return y;\n"
    "}\n"
    "_Function f32 f32_from_f16(f16 x) {\n"
    "  u32 size = x.bits & 0x7fff;\n"
    "  size = size < 0x400 ? _Bits(size / 16777216.0f) : (size << 13) + (size < 0x7c00 ? 0x38000000 : "
    "0x70000000);\n"
    "  return _Real((u32)(x.bits & 0x8000) << 16 | size);\n"
    "}\n"
    "_Function f16 f16_from_f32(f32 x) {\n"
    "  u32 size = _Bits(x) & 0x7fffffff;\n"
    "  size = size > 0x7f800000 ? 0x7e00 : size >= 0x47800000 ? 0x7c00\n"
    "       : size < 0x38800000 ? _Bits(_Real(size) + 0.5f) - 0x3f000000\n"
    "       : (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;\n"
    "  f16 y = {(u16)((_Bits(x) >> 16 & 0x8000) | size)};\n"
    "  return y;\n"
    "}\n";

void routine_print_preamble(Text *text, const Target *target)
{
    if (!target_is_gpu(target)) {
        text_format(text, "%s", cpu_preamble);
        return;
    }
    bool is_cuda = target->kind == TARGET_CUDA;
    if (target->gpu.features & GPU_HAS_F64)
        text_format(text, "%stypedef double f64;\n",
                    is_cuda ? "" : "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n");
    text_format(text, "%s%s%s", gpu_types, is_cuda ? cuda_words : opencl_words, gpu_conversions);
}
