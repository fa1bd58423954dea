#include "common/float_element.h"

#include <string.h>

double float_element_at(DType type, const void *data, int64_t index)
{
    const char *bytes = data;
    if (type == DTYPE_F64) {
        double wide;
        memcpy(&wide, bytes + (size_t)index * sizeof wide, sizeof wide);
        return wide;
    }
    if (type == DTYPE_F32) {
        float single;
        memcpy(&single, bytes + (size_t)index * sizeof single, sizeof single);
        return single;
    }
    uint16_t half;
    memcpy(&half, bytes + (size_t)index * sizeof half, sizeof half);
    return type == DTYPE_F16 ? f16_to_float(half) : bf16_to_float(half);
}
