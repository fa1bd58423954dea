#include "daemon/tuning/answer.h"

#include <math.h>
#include <string.h>

#include "common/float_element.h"

/* Enough for a long sum in another order, or for Winograd's transforms, to pass through a whole network. */
static double tolerance_of(DType type)
{
    switch (type) {
    case DTYPE_F64: return 1e-9;
    case DTYPE_F32: return 2e-4;
    case DTYPE_F16: return 4e-3;
    default: return 3e-2;
    }
}

bool answer_agrees(const Tensor *got, const void *expected)
{
    if (memcmp(got->data, expected, (size_t)tensor_bytes(got)) == 0)
        return true;
    if (!dtype_is_float(got->type))
        return false;
    double scale = 0, error = 0;
    for (int64_t i = 0, count = tensor_count(got); i < count; i++) {
        double value = float_element_at(got->type, got->data, i),
               truth = float_element_at(got->type, expected, i);
        if (isfinite(value) && isfinite(truth)) {
            scale = fabs(truth) > scale ? fabs(truth) : scale;
            error = fabs(value - truth) > error ? fabs(value - truth) : error;
        } else if (value != truth && !(isnan(value) && isnan(truth))) {
            return false;
        }
    }
    return error <= tolerance_of(got->type) * scale;
}
