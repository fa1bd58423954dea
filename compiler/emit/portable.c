/* The routines that read the same in every dialect. A dialect's own row of the same name wins. */
#include "compiler/emit/dialect.h"

// clang-format off
#define FLOAT_REMAINDER(type) \
    {"mod_" type, 0, type " mod_" type "(" type " a, " type " b) { " type " r = fmod_" type "(a, b); " \
     "return r != 0 && (r < 0) != (b < 0) ? r + b : r; }"}

const Routine portable_routines[] = {
    {"infinity", 0, "f32 infinity(void) { return from_bits(0x7f800000u); }"},
    {"not_a_number", 0, "f32 not_a_number(void) { return from_bits(0x7fc00000u); }"},
    {"to_long_bits", 0, "u64 to_long_bits(f64 a) { union { f64 value; u64 bits; } both; both.value = a; return both.bits; }"},
    {"from_long_bits", 0, "f64 from_long_bits(u64 a) { union { f64 value; u64 bits; } both; both.bits = a; return both.value; }"},
    {"max_$T", 0, "$T max_$T($T a, $T b) { return a > b || a != a ? a : b; }"},
    {"min_$T", 0, "$T min_$T($T a, $T b) { return a < b || a != a ? a : b; }"},
    FLOAT_REMAINDER("f32"),
    FLOAT_REMAINDER("f64"),

    /* Integers. They wrap. Division rounds down, and never traps. */
    {"negate_$T", 0, "$T negate_$T($T a) { return ($T)(0 - (u64)a); }"},
    {"abs_$T", 0, "$T abs_$T($T a) { return a < 0 ? negate_$T(a) : a; }"},
    {"div_$T", 0, "$T div_$T($T a, $T b) { return !b ? 0 : b < 0 && b == -1 ? negate_$T(a) : a / b - (a % b && (a < 0) != (b < 0)); }"},
    {"mod_$T", 0, "$T mod_$T($T a, $T b) { return b ? ($T)((u64)a - (u64)b * (u64)div_$T(a, b)) : 0; }"},
    {"bit_and_$T", 0, "$T bit_and_$T($T a, $T b) { return a & b; }"},
    {"bit_or_$T", 0, "$T bit_or_$T($T a, $T b) { return a | b; }"},
    {"bit_xor_$T", 0, "$T bit_xor_$T($T a, $T b) { return a ^ b; }"},
    {"shift_left_$T", 0, "$T shift_left_$T($T a, $T b) { return b < 8 * sizeof($T) ? ($T)((u64)a << b) : 0; }"},
    {"shift_right_$T", 0, "$T shift_right_$T($T a, $T b) { return b < 8 * sizeof($T) ? a >> b : 0; }"},
    {"saturate_$T", 0, "$T saturate_$T(f64 a) {\n"
     "  $T least = ($T)-1 < 0 ? ($T)((u64)1 << (8 * sizeof($T) - 1)) : 0, most = ~least;\n"
     "  return a != a ? 0 : a <= least ? least : a >= most ? most : ($T)a;\n}"},

    {"widen_bf16", 0, "f32 widen_bf16(bf16 a) { return from_bits((u32)a << 16); }"},
    {"narrow_bf16", 0, "bf16 narrow_bf16(f32 a) { u32 b = to_bits(a); return a != a ? b >> 16 | 0x40 : (b + 0x7fff + (b >> 16 & 1)) >> 16; }"},
    {0},
};
// clang-format on
