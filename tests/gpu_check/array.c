#include "tests/gpu_check/array.h"

#include <math.h>

int64_t array_count(const Array *array)
{
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count *= array->shape[axis];
    return count;
}

int64_t array_bytes(const Array *array)
{
    return array_count(array) * (int64_t)sizeof(float);
}

Array array_random(Arena *arena, Array shape, float reach)
{
    static uint64_t state = 1;
    int64_t count = array_count(&shape);
    shape.values = NEW_ARRAY(arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        shape.values[i] = reach * ((float)(state >> 40) * 0x1p-23f - 1);
    }
    return shape;
}

Status expected_check(const Expected *expected, const float *answer, int64_t count)
{
    double largest = 0;
    FOR_EACH (known, expected->values)
        largest = fmax(largest, fabs(known->value));
    FOR_EACH (known, expected->values) {
        if (known->place >= count)
            return status_error(STATUS_DATA_LOSS, "the answer has only %lld elements", (long long)count);
        if (!(fabs(answer[known->place] - known->value) <= expected->tolerance * largest))
            return status_error(STATUS_DATA_LOSS, "wrong answer: element %lld is %.9g, and should be %.9g",
                                (long long)known->place, answer[known->place], known->value);
    }
    return OK;
}
