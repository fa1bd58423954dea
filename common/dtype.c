#include "common/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name, *wire_name;
    int size;
    NumberKind kind;
} dtypes[] = {
#define X(id, name, wire, bytes, kind) {name, wire, bytes, kind},
    DTYPES(X)
#undef X
};

const char *dtype_name(DType type)
{
    return dtypes[type].name;
}

const char *dtype_wire_name(DType type)
{
    return dtypes[type].wire_name;
}

int dtype_size(DType type)
{
    return dtypes[type].size;
}

NumberKind dtype_kind(DType type)
{
    return dtypes[type].kind;
}

bool dtype_is_float(DType type)
{
    return dtypes[type].kind == NUMBER_FLOAT;
}

static bool find_dtype(const char *name, const char *(*name_of)(DType), DType *out_type)
{
    for (DType type = 0; type < DTYPE_COUNT; type++) {
        if (strcmp(name, name_of(type)) == 0) {
            *out_type = type;
            return true;
        }
    }
    return false;
}

bool dtype_from_name(const char *name, DType *out_type)
{
    return find_dtype(name, dtype_name, out_type);
}

bool dtype_from_wire_name(const char *name, DType *out_type)
{
    return find_dtype(name, dtype_wire_name, out_type);
}

DType dtype_widened(DType type)
{
    return type == DTYPE_F16 || type == DTYPE_BF16 ? DTYPE_F32 : type;
}

typedef union {
    float value;
    uint32_t bits;
} FloatBits;

float f16_to_float(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                 : exponent     ? ldexpf((float)(fraction + 1024), exponent - 25)
                                : ldexpf((float)fraction, -24);
    return bits >> 15 ? -size : size;
}

uint16_t f16_from_float(float value)
{
    uint32_t bits = (FloatBits){.value = value}.bits, sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
    if (isnan(value))
        return (uint16_t)(sign | 0x7e00);
    if (fabsf(value) >= 65520.0F)
        return (uint16_t)(sign | 0x7c00);
    if (fabsf(value) < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)rintf(fabsf(value) * 0x1p24F));
    return (uint16_t)(sign | (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13);
}

float bf16_to_float(uint16_t bits)
{
    return (FloatBits){.bits = (uint32_t)bits << 16}.value;
}

uint16_t bf16_from_float(float value)
{
    uint32_t bits = (FloatBits){.value = value}.bits;
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
