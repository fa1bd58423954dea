#include "compiler/graph/scalar.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

static Scalar truth(bool value)
{
    return (Scalar){.integer = value};
}

/* Kernels run with the processor set to treat denormal operands and results as zero. */
static double flush_denormal(DType type, double value)
{
    return fabs(value) < (type == DTYPE_F64 ? DBL_MIN : FLT_MIN) ? copysign(0, value) : value;
}

static Scalar round_real(DType type, double value)
{
    switch (type) {
    case DTYPE_F16: value = f16_to_float(f16_from_float((float)value)); break;
    case DTYPE_BF16: value = bf16_to_float(bf16_from_float((float)value)); break;
    case DTYPE_F32: value = (float)value; break;
    default: break;
    }
    return (Scalar){.real = flush_denormal(type, value)};
}

static Scalar wrap_integer(DType type, uint64_t bits)
{
    int spare = 64 - 8 * dtype_size(type);
    switch (dtype_kind(type)) {
    case NUMBER_BOOL: return truth(bits != 0);
    case NUMBER_SIGNED: return (Scalar){.integer = (int64_t)(bits << spare) >> spare};
    default: return (Scalar){.integer = (int64_t)(bits << spare >> spare)};
    }
}

static double real_remainder(double a, double b)
{
    double remainder = fmod(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/* A double has over twice a float's digits, so rounding its result again gives the correctly rounded float.
 */
static double real_arithmetic(ExprKind kind, double a, double b)
{
    switch (kind) {
    case EXPR_ADD: return a + b;
    case EXPR_SUB: return a - b;
    case EXPR_MUL: return a * b;
    case EXPR_DIV: return a / b;
    case EXPR_MOD: return real_remainder(a, b);
    case EXPR_MIN: return a < b || isnan(a) ? a : b;
    case EXPR_MAX: return a > b || isnan(a) ? a : b;
    case EXPR_NEG: return -a;
    case EXPR_ABS: return fabs(a);
    case EXPR_FLOOR: return floor(a);
    case EXPR_CEIL: return ceil(a);
    case EXPR_ROUND: return nearbyint(a);
    case EXPR_SQRT: return sqrt(a);
    case EXPR_EXP: return exp(a);
    case EXPR_LOG: return log(a);
    case EXPR_TANH: return tanh(a);
    case EXPR_ERF: return erf(a);
    case EXPR_SIN: return sin(a);
    case EXPR_COS: return cos(a);
    case EXPR_POW: return pow(a, b);
    default: assert(!"not an operator on floats"); return NAN;
    }
}

static Scalar apply_real(ExprKind kind, DType type, double a, double b)
{
    switch (kind) {
    case EXPR_LESS: return truth(a < b);
    case EXPR_LESS_EQUAL: return truth(a <= b);
    case EXPR_EQUAL: return truth(a == b);
    default: return round_real(type, real_arithmetic(kind, a, b));
    }
}

static bool integer_less(DType type, uint64_t a, uint64_t b)
{
    return type == DTYPE_U64 ? a < b : (int64_t)a < (int64_t)b;
}

static uint64_t integer_quotient(DType type, uint64_t a, uint64_t b)
{
    int64_t dividend = (int64_t)a, divisor = (int64_t)b;
    if (b == 0)
        return 0;
    if (type == DTYPE_U64)
        return a / b;
    if (divisor == -1) /* INT64_MIN / -1 would trap */
        return -a;
    return (uint64_t)(dividend / divisor - (dividend % divisor != 0 && (dividend < 0) != (divisor < 0)));
}

/* On unsigned bits, where C defines overflow. */
static uint64_t integer_arithmetic(ExprKind kind, DType type, uint64_t a, uint64_t b)
{
    switch (kind) {
    case EXPR_ADD: return a + b;
    case EXPR_SUB: return a - b;
    case EXPR_MUL: return a * b;
    case EXPR_DIV: return integer_quotient(type, a, b);
    case EXPR_MOD: return b == 0 ? 0 : a - b * integer_quotient(type, a, b);
    case EXPR_MIN: return integer_less(type, a, b) ? a : b;
    case EXPR_MAX: return integer_less(type, a, b) ? b : a;
    case EXPR_LESS: return integer_less(type, a, b);
    case EXPR_LESS_EQUAL: return !integer_less(type, b, a);
    case EXPR_EQUAL: return a == b;
    case EXPR_AND: return a && b;
    case EXPR_OR: return a || b;
    case EXPR_NOT: return !a;
    case EXPR_BIT_AND: return a & b;
    case EXPR_BIT_OR: return a | b;
    case EXPR_BIT_XOR: return a ^ b;
    case EXPR_SHIFT_LEFT: return b < 64 ? a << b : 0;
    case EXPR_SHIFT_RIGHT: return b < 64 ? a >> b : 0;
    case EXPR_NEG: return -a;
    case EXPR_ABS: return integer_less(type, a, 0) ? -a : a;
    default: assert(!"not an operator on integers"); return 0;
    }
}

Scalar scalar_apply(ExprKind kind, DType type, Scalar a, Scalar b)
{
    if (dtype_is_float(type))
        return apply_real(kind, type, flush_denormal(type, a.real), flush_denormal(type, b.real));
    return wrap_integer(type, integer_arithmetic(kind, type, (uint64_t)a.integer, (uint64_t)b.integer));
}

static Scalar lowest_integer(DType type)
{
    return wrap_integer(type, dtype_kind(type) == NUMBER_SIGNED ? 1ULL << (8 * dtype_size(type) - 1) : 0);
}

static Scalar highest_integer(DType type)
{
    return wrap_integer(type, ~(uint64_t)lowest_integer(type).integer);
}

static double integer_as_double(DType type, Scalar value)
{
    return type == DTYPE_U64 ? (double)(uint64_t)value.integer : (double)value.integer;
}

static Scalar real_to_integer(DType type, double value)
{
    if (type == DTYPE_BOOL)
        return truth(value != 0);
    if (isnan(value))
        return (Scalar){.integer = 0};
    if (value <= integer_as_double(type, lowest_integer(type)))
        return lowest_integer(type);
    if (value >= integer_as_double(type, highest_integer(type)))
        return highest_integer(type);
    return (Scalar){.integer = type == DTYPE_U64 ? (int64_t)(uint64_t)value : (int64_t)value};
}

static Scalar integer_to_real(DType to, DType from, Scalar value)
{
    if (to == DTYPE_F64)
        return (Scalar){.real = integer_as_double(from, value)};
    /* Straight to float: a 64-bit integer would round twice on the way through a double. */
    return round_real(to, from == DTYPE_U64 ? (float)(uint64_t)value.integer : (float)value.integer);
}

Scalar scalar_cast(DType to, DType from, Scalar value)
{
    if (!dtype_is_float(from))
        return dtype_is_float(to) ? integer_to_real(to, from, value)
                                  : wrap_integer(to, (uint64_t)value.integer);
    double real = flush_denormal(from, value.real);
    return dtype_is_float(to) ? round_real(to, real) : real_to_integer(to, real);
}

Scalar scalar_identity(ExprKind combiner, DType type)
{
    switch (combiner) {
    case EXPR_MIN: return dtype_is_float(type) ? (Scalar){.real = INFINITY} : highest_integer(type);
    case EXPR_MAX: return dtype_is_float(type) ? (Scalar){.real = -INFINITY} : lowest_integer(type);
    default: return scalar_cast(type, DTYPE_BOOL, truth(combiner == EXPR_MUL));
    }
}

/* One element as it lies in memory. Every supported processor is little-endian, so a narrow integer is the
 * low part of `bits`. */
typedef union {
    uint64_t bits;
    uint16_t half;
    float single;
    double real;
} Element;

Scalar scalar_read(DType type, const void *data, int64_t index)
{
    Element element = {0};
    memcpy(&element, (const char *)data + index * dtype_size(type), (size_t)dtype_size(type));
    switch (type) {
    case DTYPE_F16: return (Scalar){.real = f16_to_float(element.half)};
    case DTYPE_BF16: return (Scalar){.real = bf16_to_float(element.half)};
    case DTYPE_F32: return (Scalar){.real = element.single};
    case DTYPE_F64: return (Scalar){.real = element.real};
    default: return wrap_integer(type, element.bits);
    }
}

void scalar_write(DType type, void *data, int64_t index, Scalar value)
{
    Element element;
    switch (type) {
    case DTYPE_F16: element.half = f16_from_float((float)value.real); break;
    case DTYPE_BF16: element.half = bf16_from_float((float)value.real); break;
    case DTYPE_F32: element.single = (float)value.real; break;
    case DTYPE_F64: element.real = value.real; break;
    default: element.bits = (uint64_t)value.integer; break;
    }
    memcpy((char *)data + index * dtype_size(type), &element, (size_t)dtype_size(type));
}

Scalar scalar_bit_cast(DType to, DType from, Scalar value)
{
    uint64_t bits = 0;
    scalar_write(from, &bits, 0, value);
    return scalar_read(to, &bits, 0);
}
