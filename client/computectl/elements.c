#include "client/computectl/elements.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/float_element.h"

typedef union {
    uint64_t bits; /* little-endian, as tensors are, so a narrow element lies at its low end */
    uint16_t half;
    float f32;
    double f64;
} Element;

static Element load(const Tensor *tensor, int64_t index)
{
    Element element = {0};
    size_t size = (size_t)dtype_size(tensor->type);
    memcpy(&element, (const char *)tensor->data + (size_t)index * size, size);
    return element;
}

static int64_t sign_extended(DType type, Element element)
{
    int spare_bits = 64 - 8 * dtype_size(type);
    return (int64_t)(element.bits << spare_bits) >> spare_bits;
}

double element_value(const Tensor *tensor, int64_t index)
{
    if (dtype_is_float(tensor->type))
        return float_element_at(tensor->type, tensor->data, index);
    Element element = load(tensor, index);
    return dtype_kind(tensor->type) == NUMBER_SIGNED ? (double)sign_extended(tensor->type, element)
                                                     : (double)element.bits;
}

static Element element_of(DType type, double value)
{
    switch (type) {
    case DTYPE_F16: return (Element){.half = f16_from_float((float)value)};
    case DTYPE_BF16: return (Element){.half = bf16_from_float((float)value)};
    case DTYPE_F32: return (Element){.f32 = (float)value};
    case DTYPE_F64: return (Element){.f64 = value};
    default: return (Element){.bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value};
    }
}

void element_set(Tensor *tensor, int64_t index, double value)
{
    Element element = element_of(tensor->type, value);
    size_t size = (size_t)dtype_size(tensor->type);
    memcpy((char *)tensor->data + (size_t)index * size, &element, size);
}

void element_print(Text *text, const Tensor *tensor, int64_t index)
{
    Element element = load(tensor, index);
    switch (dtype_kind(tensor->type)) {
    case NUMBER_BOOL: text_format(text, "%s", element.bits ? "true" : "false"); break;
    case NUMBER_SIGNED: text_format(text, "%" PRId64, sign_extended(tensor->type, element)); break;
    case NUMBER_UNSIGNED: text_format(text, "%" PRIu64, element.bits); break;
    case NUMBER_FLOAT: text_format(text, "%g", element_value(tensor, index)); break;
    }
}

void element_print_exactly(Text *text, const Tensor *tensor, int64_t index)
{
    double value = element_value(tensor, index);
    if (isnan(value))
        text_format(text, "nan");
    else if (dtype_is_float(tensor->type))
        text_format(text, "%.*g", tensor->type == DTYPE_F64 ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG, value);
    else if (tensor->type == DTYPE_BOOL)
        text_format(text, "%d", value != 0);
    else
        element_print(text, tensor, index);
}

/* Steele, Lea and Flood's SplitMix64. */
uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

void elements_fill_random(Tensor *tensor)
{
    uint64_t state = 0;
    for (const char *letter = tensor->name; *letter; letter++)
        state = random_next(&state) + (unsigned char)*letter;
    bool is_float = dtype_is_float(tensor->type);
    for (int64_t index = 0, count = tensor_count(tensor); index < count; index++) {
        uint64_t bits = random_next(&state);
        element_set(tensor, index, is_float ? (float)(bits >> 40) * 0x1p-23F - 1 : (float)(bits >> 63));
    }
}
