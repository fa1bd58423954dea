/* C with the vector extensions of GCC and Clang. It includes nothing, since headers cost more to compile than
 * kernels. */
#include "compiler/emit/dialect.h"

enum { AVX2 = 1 << ISA_AVX2, AVX512 = 1 << ISA_AVX512 };

// clang-format off
#define BY_LANE(name, call) \
    {name "_vec", 0, "vec " name "_vec(vec a) { for (int i = 0; i < $N; i++) a[i] = " call "(a[i]); return a; }"}
#define BY_LANE_PAIR(name) \
    {name "_vec", 0, "vec " name "_vec(vec a, vec b) { for (int i = 0; i < $N; i++) a[i] = " name "_f32(a[i], b[i]); return a; }"}
#define FROM_LIBM(name, libm) \
    {name "_f32", 0, "f32 " name "_f32(f32 a) { return __builtin_" libm "f(a); }"}, \
    {name "_f64", 0, "f64 " name "_f64(f64 a) { return __builtin_" libm "(a); }"}
#define FROM_LIBM_BY_LANE(name, libm) FROM_LIBM(name, libm), BY_LANE(name, name "_f32")
#define ACROSS(name, combine) \
    {"across_" name, 0, "f32 across_" name "(vec v) {\n" \
     "  if ($N > 8) { vec w = {$P(8)}; v = " combine "; }\n" \
     "  if ($N > 4) { vec w = {$P(4)}; v = " combine "; }\n" \
     "  { vec w = {$P(2)}; v = " combine "; }\n" \
     "  { vec w = {$P(1)}; v = " combine "; }\n" \
     "  return v[0];\n}"}

#define ACROSS_INTS(name) \
    {"across_" name "_ints", 0, "i32 across_" name "_ints(ints v) {\n" \
     "  if ($N > 8) v = " name "_ints(v, (ints){$P(8)});\n" \
     "  if ($N > 4) v = " name "_ints(v, (ints){$P(4)});\n" \
     "  v = " name "_ints(v, (ints){$P(2)});\n" \
     "  return " name "_ints(v, (ints){$P(1)})[0];\n}"}
#define ROUNDING(name, mode) \
    {name "_vec", AVX2, "vec " name "_vec(vec a) { return __builtin_ia32_roundps256(a, " mode "); }"}, \
    {name "_vec", AVX512, "vec " name "_vec(vec a) { __asm__(\"vrndscaleps $$" mode ", %1, %0\" : \"=v\"(a) : \"v\"(a)); return a; }"}
/* An integer type of 8 or 16 bits: the vector that holds it in memory, and x86's instructions to widen and narrow it. */
#define NARROW(type, packed, widen, narrow, least, most) \
    {"load_" type, AVX2 | AVX512, "ints load_" type "(const " type " *p) { ints v; __asm__(\"" widen " %1, %0\" : \"=v\"(v) : \"m\"(*(const " packed " *)p)); return v; }"}, \
    {"load_" type, 0, "ints load_" type "(const " type " *p) { ints v; for (int i = 0; i < $N; i++) v[i] = p[i]; return v; }"}, \
    {"load_first_" type, AVX512, "ints load_first_" type "(const " type " *p, i64 n) {\n" \
     "  ints v; __asm__(\"" widen " %1, %0%{%2%}%{z%}\" : \"=v\"(v) : \"m\"(*(const " packed " *)p), \"Yk\"((u16)((1u << n) - 1))); return v;\n}"}, \
    {"load_first_" type, 0, "__attribute__((noinline)) ints load_first_" type "(const " type " *p, i64 n) { ints v = {0}; for (int i = 0; i < n; i++) v[i] = p[i]; return v; }"}, \
    {"store_" type, AVX512, "void store_" type "(" type " *p, ints v) { __asm__(\"" narrow " %1, %0\" : \"=m\"(*(" packed " *)p) : \"v\"(v)); }"}, \
    {"store_" type, AVX2, "void store_" type "(" type " *p, ints v) { store_" packed "(p, v); }"}, \
    {"store_" type, 0, "void store_" type "(" type " *p, ints v) { for (int i = 0; i < $N; i++) p[i] = v[i]; }"}, \
    {"store_first_" type, AVX512, "void store_first_" type "(" type " *p, ints v, i64 n) {\n" \
     "  __asm__(\"" narrow " %1, %0%{%2%}\" : \"+m\"(*(" packed " *)p) : \"v\"(v), \"Yk\"((u16)((1u << n) - 1)));\n}"}, \
    {"store_first_" type, 0, "__attribute__((noinline)) void store_first_" type "(" type " *p, ints v, i64 n) { for (int i = 0; i < n; i++) p[i] = v[i]; }"}, \
    {"wrap_" type, 0, "ints wrap_" type "(ints v) { return (sub_ints(v, splat_ints(" least ")) & (" most " - " least ")) + " least "; }"}, \
    {"truncate_" type, 0, "ints truncate_" type "(vec a) {\n" \
     "  return __builtin_convertvector(lesser(greater(" least " ? without_nan(a) : a, splat(" least ")), splat(" most ")), ints);\n}"}

static const Routine routines[] = {
    /* Memory. The first n lanes take part, and the others are neither read nor written. */
    {"splat", 0, "vec splat(f32 a) { return a - (vec){0}; }"},
    {"load_f32", 0, "vec load_f32(const f32 *p) { return *(const unaligned *)p; }"},
    {"store_f32", 0, "void store_f32(f32 *p, vec v) { *(unaligned *)p = v; }"},
    {"first_lanes", AVX2, "mask first_lanes(i64 n) { return (mask){0, 1, 2, 3, 4, 5, 6, 7} < (i32)n; }"},
    {"load_first_f32", AVX2, "vec load_first_f32(const f32 *p, i64 n) { return __builtin_ia32_maskloadps256((const vec *)p, first_lanes(n)); }"},
    {"load_first_f32", AVX512, "vec load_first_f32(const f32 *p, i64 n) { return __builtin_ia32_loadups512_mask(p, (vec){0}, (1u << n) - 1); }"},
    {"load_first_f32", 0, "vec load_first_f32(const f32 *p, i64 n) { vec v = {0}; for (int i = 0; i < $N; i++) if (i < n) v[i] = p[i]; return v; }"},
    /* AVX2 has a masked store too, but AMD's processors take dozens of cycles over it. */
    {"store_first_f32", AVX512, "void store_first_f32(f32 *p, vec v, i64 n) { __builtin_ia32_storeups512_mask(p, v, (1u << n) - 1); }"},
    {"store_first_f32", 0, "void store_first_f32(f32 *p, vec v, i64 n) { n == $N ? store_f32(p, v) : store_pieces(p, v, n); }"},
    {"store_pieces", 0, "__attribute__((noinline)) void store_pieces(f32 *p, vec v, i64 n) {\n"
     "  f32 lanes[$N], *from = lanes;\n"
     "  store_f32(lanes, v);\n"
     "  if ($N > 8 && n & 8) __builtin_memcpy(p, from, 32), p += 8, from += 8;\n"
     "  if ($N > 4 && n & 4) __builtin_memcpy(p, from, 16), p += 4, from += 4;\n"
     "  if (n & 2) __builtin_memcpy(p, from, 8), p += 2, from += 2;\n"
     "  if (n & 1) *p = *from;\n}"},

    /* Choices. `greater` and `lesser` give b if either is NaN, as the x86 instructions do. */
    {"blend", 0, "vec blend(mask c, vec a, vec b) { return (vec)((c & (mask)a) | (~c & (mask)b)); }"},
    {"greater", AVX2, "vec greater(vec a, vec b) { return __builtin_ia32_maxps256(a, b); }"},
    {"lesser", AVX2, "vec lesser(vec a, vec b) { return __builtin_ia32_minps256(a, b); }"},
    {"greater", AVX512, "vec greater(vec a, vec b) { __asm__(\"vmaxps %2, %1, %0\" : \"=v\"(b) : \"v\"(a), \"v\"(b)); return b; }"},
    {"lesser", AVX512, "vec lesser(vec a, vec b) { __asm__(\"vminps %2, %1, %0\" : \"=v\"(b) : \"v\"(a), \"v\"(b)); return b; }"},
    {"greater", 0, "vec greater(vec a, vec b) { return blend(a > b, a, b); }"},
    {"lesser", 0, "vec lesser(vec a, vec b) { return blend(a < b, a, b); }"},
    {"max_vec", 0, "vec max_vec(vec a, vec b) { return (vec)((mask)greater(b, a) | (b != b)); }"},
    {"min_vec", 0, "vec min_vec(vec a, vec b) { return (vec)((mask)lesser(b, a) | (b != b)); }"},
    ACROSS("add", "v + w"),
    ACROSS("mul", "v * w"),
    ACROSS("max", "max_vec(v, w)"),
    ACROSS("min", "min_vec(v, w)"),

    /* Functions of floats. The vector exp, erf and tanh are minimax fits, good to 5e-7 of the result. */
    {"abs_vec", 0, "vec abs_vec(vec a) { return (vec)((mask)a & 0x7fffffff); }"},
    {"sqrt_vec", AVX2, "vec sqrt_vec(vec a) { return __builtin_ia32_sqrtps256(a); }"},
    {"sqrt_vec", AVX512, "vec sqrt_vec(vec a) { __asm__(\"vsqrtps %1, %0\" : \"=v\"(a) : \"v\"(a)); return a; }"},
    /* exp(x) = 2^n exp(r). The power is applied in halves, so that it overflows and underflows as it should. */
    {"exp_vec", 0, "vec exp_vec(vec x) {\n"
     "  x = lesser(splat(89.0f), greater(splat(-104.0f), x));\n"
     "  vec shifted = x * 1.44269504f + 12582912.0f, n = shifted - 12582912.0f;\n"
     "  vec r = x - n * 0.693145752f - n * 1.42860677e-6f;\n"
     "  vec p = (((r * 1.381455989e-3f + 8.368735812e-3f) * r + 4.166838988e-2f) * r + 1.666652048e-1f) * r + 4.999999344e-1f;\n"
     "  mask biased = (mask)shifted - (0x4b400000 - 254), half = biased >> 1;\n"
     "  return ((p * r + 1.0f) * r + 1.0f) * (vec)(half << 23) * (vec)((biased - half) << 23);\n}"},
    /* Far enough out, or wherever the fit overshoots, an odd function that tends to 1 is exactly 1. */
    {"saturate_odd", 0, "vec saturate_odd(vec x, f32 reach, vec y) {\n"
     "  y = lesser(splat(1.0f), blend(abs_vec(x) >= reach, splat(1.0f), abs_vec(y)));\n"
     "  return (vec)((mask)y | ((mask)x & ~0x7fffffff));\n}"},
    {"erf_vec", 0, "vec erf_vec(vec x) {\n"
     "  vec s = x * x;\n"
     "  vec p = ((((s * 2.066467230e-6f + 2.850633413e-4f) * s + 3.738390544e-3f) * s + 5.266821971e-2f) * s + 1.896678421e-1f) * s + 1.128379148f;\n"
     "  vec q = ((((s * 3.827001825e-5f + 1.157387233e-3f) * s + 1.491436572e-2f) * s + 1.138193810e-1f) * s + 5.014215299e-1f) * s + 1.0f;\n"
     "  return saturate_odd(x, 3.9f, x * p / q);\n}"},
    {"tanh_vec", 0, "vec tanh_vec(vec x) {\n"
     "  vec s = x * x;\n"
     "  vec p = (((s * 1.335465049e-8f + 2.060907328e-5f) * s + 3.495587516e-3f) * s + 1.338102510e-1f) * s + 1.0f;\n"
     "  vec q = (((s * 7.776553493e-7f + 3.285633866e-4f) * s + 2.587697979e-2f) * s + 4.671434069e-1f) * s + 1.0f;\n"
     "  return saturate_odd(x, 9.0f, x * p / q);\n}"},
    ROUNDING("round", "8"),
    ROUNDING("floor", "9"),
    ROUNDING("ceil", "10"),
    FROM_LIBM("abs", "fabs"),
    FROM_LIBM("exp", "exp"),
    FROM_LIBM("erf", "erf"),
    FROM_LIBM("tanh", "tanh"),
    FROM_LIBM_BY_LANE("sqrt", "sqrt"),
    FROM_LIBM_BY_LANE("floor", "floor"),
    FROM_LIBM_BY_LANE("ceil", "ceil"),
    FROM_LIBM_BY_LANE("round", "rint"),
    FROM_LIBM_BY_LANE("log", "log"),
    FROM_LIBM_BY_LANE("sin", "sin"),
    FROM_LIBM_BY_LANE("cos", "cos"),
    {"pow_f32", 0, "f32 pow_f32(f32 a, f32 b) { return __builtin_powf(a, b); }"},
    {"pow_f64", 0, "f64 pow_f64(f64 a, f64 b) { return __builtin_pow(a, b); }"},
    BY_LANE_PAIR("pow"),
    {"fmod_f32", 0, "f32 fmod_f32(f32 a, f32 b) { return __builtin_fmodf(a, b); }"},
    {"fmod_f64", 0, "f64 fmod_f64(f64 a, f64 b) { return __builtin_fmod(a, b); }"},
    BY_LANE_PAIR("mod"),

    /* Integers, in lanes of 32 bits. Their arithmetic wraps, and a conversion from f32 saturates. */
    {"splat_ints", 0, "ints splat_ints(i32 a) { return a - (ints){0}; }"},
    {"add_ints", 0, "ints add_ints(ints a, ints b) { return (ints)((wrapping)a + (wrapping)b); }"},
    {"sub_ints", 0, "ints sub_ints(ints a, ints b) { return (ints)((wrapping)a - (wrapping)b); }"},
    {"mul_ints", 0, "ints mul_ints(ints a, ints b) { return (ints)((wrapping)a * (wrapping)b); }"},
    {"blend_ints", 0, "ints blend_ints(mask c, ints a, ints b) { return (c & a) | (~c & b); }"},
    {"max_ints", AVX2 | AVX512, "ints max_ints(ints a, ints b) { __asm__(\"vpmaxsd %2, %1, %0\" : \"=v\"(b) : \"v\"(a), \"v\"(b)); return b; }"},
    {"min_ints", AVX2 | AVX512, "ints min_ints(ints a, ints b) { __asm__(\"vpminsd %2, %1, %0\" : \"=v\"(b) : \"v\"(a), \"v\"(b)); return b; }"},
    {"max_ints", 0, "ints max_ints(ints a, ints b) { return blend_ints(a > b, a, b); }"},
    {"min_ints", 0, "ints min_ints(ints a, ints b) { return blend_ints(a < b, a, b); }"},
    ACROSS_INTS("add"),
    ACROSS_INTS("mul"),
    ACROSS_INTS("max"),
    ACROSS_INTS("min"),
    {"without_nan", 0, "vec without_nan(vec a) { return (vec)((mask)a & (a == a)); }"},
    /* The greatest f32 below 2^31 is 127 short of the greatest i32. */
    {"truncate_i32", 0, "ints truncate_i32(vec a) {\n"
     "  vec inside = lesser(greater(without_nan(a), splat(-0x1p31f)), splat(0x1.fffffep30f));\n"
     "  return __builtin_convertvector(inside, ints) | ((a >= 0x1p31f) & 127);\n}"},
    {"load_word", 0, "i32 load_word(const i32 *p) { i32 word; __builtin_memcpy(&word, (const void *)p, 4); return word; }"},
    {"load_i32", 0, "ints load_i32(const i32 *p) { return (ints)load_f32((const f32 *)p); }"},
    {"store_i32", 0, "void store_i32(i32 *p, ints v) { store_f32((f32 *)p, (vec)v); }"},
    {"load_first_i32", AVX2 | AVX512, "ints load_first_i32(const i32 *p, i64 n) { return (ints)load_first_f32((const f32 *)p, n); }"},
    {"load_first_i32", 0, "ints load_first_i32(const i32 *p, i64 n) { ints v = {0}; for (int i = 0; i < n; i++) v[i] = load_word(p + i); return v; }"},
    {"store_first_i32", 0, "void store_first_i32(i32 *p, ints v, i64 n) { store_first_f32((f32 *)p, (vec)v, n); }"},
    {"store_halves", AVX2, "void store_halves(void *p, ints v) {\n"
     "  __asm__(\"vpackusdw %1, %1, %0; vpermq $$8, %0, %0\" : \"=x\"(v) : \"x\"(v & 0xffff));\n"
     "  __builtin_memcpy(p, &v, 16);\n}"},
    {"store_quarters", AVX2, "void store_quarters(void *p, ints v) {\n"
     "  __asm__(\"vpshufb %2, %1, %0\" : \"=x\"(v) : \"x\"(v), \"x\"(splat_ints(0x0c080400)));\n"
     "  __asm__(\"vpermd %1, %2, %0\" : \"=x\"(v) : \"x\"(v), \"x\"((ints){0, 4}));\n"
     "  __builtin_memcpy(p, &v, 8);\n}"},
    NARROW("i8", "quarters", "vpmovsxbd", "vpmovdb", "-128", "127"),
    NARROW("u8", "quarters", "vpmovzxbd", "vpmovdb", "0", "255"),
    NARROW("i16", "halves", "vpmovsxwd", "vpmovdw", "-32768", "32767"),
    NARROW("u16", "halves", "vpmovzxwd", "vpmovdw", "0", "65535"),

    /* The instructions of compiler/plan/instruction.c. Each is one statement, or the C compiler would start all of a
     * tile's multiplications before its additions, and spill. */
    {"dot_bytes", AVX512, "ints dot_bytes(ints sum, ints a, ints b) { __asm__(\"vpdpbusd %2, %1, %0\" : \"+v\"(sum) : \"v\"(a), \"v\"(b)); return sum; }"},
    {"dot_bytes", AVX2, "ints dot_bytes(ints sum, ints a, ints b) { __asm__(\"%{vex%} vpdpbusd %2, %1, %0\" : \"+x\"(sum) : \"x\"(a), \"x\"(b)); return sum; }"},
    {"dot_bytes", 0, "ints dot_bytes(ints sum, ints a, ints b) {\n"
     "  for (int shift = 0; shift < 32; shift += 8) sum = add_ints(sum, wrap_u8(a >> shift) * wrap_i8(b >> shift));\n"
     "  return sum;\n}"},
    {"dot_shorts", AVX2 | AVX512, "ints dot_shorts(ints sum, ints a, ints b) {\n"
     "  ints pairs; __asm__(\"vpmaddwd %3, %2, %1; vpaddd %1, %0, %0\" : \"+v\"(sum), \"=&v\"(pairs) : \"v\"(a), \"v\"(b)); return sum;\n}"},
    {"dot_shorts", 0, "ints dot_shorts(ints sum, ints a, ints b) { return add_ints(add_ints(sum, wrap_i16(a) * wrap_i16(b)), (a >> 16) * (b >> 16)); }"},
    {"dot_bf16", AVX512, "vec dot_bf16(vec sum, ints a, ints b) { __asm__(\"vdpbf16ps %2, %1, %0\" : \"+v\"(sum) : \"v\"(a), \"v\"(b)); return sum; }"},
    {"dot_bf16", 0, "vec dot_bf16(vec sum, ints a, ints b) {\n"
     "  return sum + (vec)(a & -65536) * (vec)(b & -65536) + (vec)((wrapping)a << 16) * (vec)((wrapping)b << 16);\n}"},

    /* Sixteen-bit floats, which are stored as their bits. */
    {"to_bits", 0, "u32 to_bits(f32 a) { return (union { f32 value; u32 bits; }){.value = a}.bits; }"},
    {"from_bits", 0, "f32 from_bits(u32 a) { return (union { f32 value; u32 bits; }){.bits = a}.value; }"},
    {"widen_f16", AVX2 | AVX512, "f32 widen_f16(f16 a) { return __builtin_ia32_vcvtph2ps((eight_halves){a})[0]; }"},
    {"narrow_f16", AVX2 | AVX512, "f16 narrow_f16(f32 a) { return __builtin_ia32_vcvtps2ph((four_floats){a}, 0)[0]; }"},
    {"widen_f16", 0, "f32 widen_f16(f16 a) {\n"
     "  u32 size = a & 0x7fff, bits = size < 0x400 ? to_bits(size * 0x1p-24f) : (size << 13) + ((size < 0x7c00 ? 112u : 224u) << 23);\n"
     "  return from_bits(bits | (u32)(a & 0x8000) << 16);\n}"},
    {"narrow_f16", 0, "f16 narrow_f16(f32 a) {\n"
     "  u32 sign = to_bits(a) >> 16 & 0x8000, size = to_bits(a) & 0x7fffffff;\n"
     "  if (size >= 0x477ff000) return sign | (a != a ? 0x7e00 : 0x7c00);\n"
     "  if (size < 0x38800000) return sign | (to_bits(from_bits(size) + 0.5f) & 0x7ff);\n"
     "  return sign | (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;\n}"},
    {"load_f16", AVX2 | AVX512, "vec load_f16(const f16 *p) { vec v; __asm__(\"vcvtph2ps %1, %0\" : \"=v\"(v) : \"m\"(*(const halves *)p)); return v; }"},
    {"store_f16", AVX2 | AVX512, "void store_f16(f16 *p, vec v) { __asm__(\"vcvtps2ph $$0, %1, %0\" : \"=m\"(*(halves *)p) : \"v\"(v)); }"},
    {"load_first_f16", AVX512, "vec load_first_f16(const f16 *p, i64 n) {\n"
     "  vec v; __asm__(\"vcvtph2ps %1, %0%{%2%}%{z%}\" : \"=v\"(v) : \"m\"(*(const halves *)p), \"Yk\"((u16)((1u << n) - 1))); return v;\n}"},
    {"rounded_f16", AVX2 | AVX512, "vec rounded_f16(vec v) {\n"
     "  halves h; __asm__(\"vcvtps2ph $$0, %2, %1; vcvtph2ps %1, %0\" : \"=v\"(v), \"=v\"(h) : \"v\"(v)); return v;\n}"},
    /* Adding a large enough power of two pushes out all but eleven bits. */
    {"rounded_f16", 0, "vec rounded_f16(vec v) {\n"
     "  vec size = abs_vec(v), shift = (vec)((mask)lesser(greater(size, splat(0x1p-14f)), splat(0x1p16f)) & 0x7f800000) * 0x1p13f;\n"
     "  return (vec)((mask)blend(size >= 65520.0f, splat(infinity()), size + shift - shift) | ((mask)v & ~0x7fffffff));\n}"},
    {"rounded_bf16", 0, "vec rounded_bf16(vec v) {\n"
     "  wrapping bits = (wrapping)v;\n"
     "  return (vec)(blend_ints(v != v, (ints)(bits | 0x400000), (ints)(bits + 0x7fff + (bits >> 16 & 1))) & -65536);\n}"},
    {"store_bf16", 0, "void store_bf16(bf16 *p, vec v) { store_u16(p, (ints)((wrapping)rounded_bf16(v) >> 16)); }"},
    {"load_bf16", 0, "vec load_bf16(const bf16 *p) { return (vec)(__builtin_convertvector(*(const halves *)p, mask) << 16); }"},
    {"load_first_$T", 0, "vec load_first_$T(const $T *p, i64 n) { vec v = {0}; for (int i = 0; i < n; i++) v[i] = widen_$T(p[i]); return v; }"},
    {"store_first_$T", 0, "void store_first_$T($T *p, vec v, i64 n) { for (int i = 0; i < n; i++) p[i] = narrow_$T(v[i]); }"},
    {"load_$T", 0, "vec load_$T(const $T *p) { return load_first_$T(p, $N); }"},
    {"store_$T", 0, "void store_$T($T *p, vec v) { store_first_$T(p, v, $N); }"},
    {0},
};

const Dialect dialect_c = {
    .preamble =
        "typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;\n"
        "typedef unsigned char u8, boolean; typedef unsigned short u16, f16, bf16;\n"
        "typedef unsigned u32; typedef unsigned long long u64; typedef float f32; typedef double f64;\n"
        "typedef f32 vec __attribute__((vector_size(4 * $N)));\n"
        "typedef f32 unaligned __attribute__((vector_size(4 * $N), aligned(1)));\n"
        "typedef u16 halves __attribute__((vector_size(2 * $N), aligned(1)));\n"
        "typedef i16 eight_halves __attribute__((vector_size(16))); typedef f32 four_floats __attribute__((vector_size(16)));\n"
        "typedef u8 quarters __attribute__((vector_size($N), aligned(1)));\n"
        "typedef u32 wrapping __attribute__((vector_size(4 * $N)));\n"
        "typedef i32 mask __attribute__((vector_size(4 * $N))); typedef mask ints;\n",
    .inlined = "static inline __attribute__((always_inline)) ",
    .unroll = "#pragma GCC unroll",
    .routines = routines,
};
// clang-format on
