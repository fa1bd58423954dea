/* The element types. One table gives each its names and size. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { NUMBER_BOOL, NUMBER_SIGNED, NUMBER_UNSIGNED, NUMBER_FLOAT } NumberKind;

/* enumerator, name in the language, name on the wire, bytes, kind */
#define DTYPES(X)                               \
    X(BOOL, "bool", "BOOL", 1, NUMBER_BOOL)     \
    X(I8, "i8", "INT8", 1, NUMBER_SIGNED)       \
    X(I16, "i16", "INT16", 2, NUMBER_SIGNED)    \
    X(I32, "i32", "INT32", 4, NUMBER_SIGNED)    \
    X(I64, "i64", "INT64", 8, NUMBER_SIGNED)    \
    X(U8, "u8", "UINT8", 1, NUMBER_UNSIGNED)    \
    X(U16, "u16", "UINT16", 2, NUMBER_UNSIGNED) \
    X(U32, "u32", "UINT32", 4, NUMBER_UNSIGNED) \
    X(U64, "u64", "UINT64", 8, NUMBER_UNSIGNED) \
    X(F16, "f16", "FP16", 2, NUMBER_FLOAT)      \
    X(BF16, "bf16", "BF16", 2, NUMBER_FLOAT)    \
    X(F32, "f32", "FP32", 4, NUMBER_FLOAT)      \
    X(F64, "f64", "FP64", 8, NUMBER_FLOAT)

typedef enum {
#define X(id, name, wire, bytes, kind) DTYPE_##id,
    DTYPES(X)
#undef X
        DTYPE_COUNT
} DType;

const char *dtype_name(DType type);
const char *dtype_wire_name(DType type);
int dtype_size(DType type);
NumberKind dtype_kind(DType type);
bool dtype_is_float(DType type);
bool dtype_from_name(const char *name, DType *out_type);
bool dtype_from_wire_name(const char *name, DType *out_type);

/* The type that arithmetic on `type` is done in: f16 and bf16 are for storage, and widen to f32. */
DType dtype_widened(DType type);

/* Narrowing rounds to nearest, ties to even. */
float f16_to_float(uint16_t bits);
uint16_t f16_from_float(float value);
float bf16_to_float(uint16_t bits);
uint16_t bf16_from_float(float value);
