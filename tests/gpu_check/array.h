/* Arrays of f32, and what an answer should hold. */
#pragma once

#include <stdint.h>

#include "common/arena.h"

/* Dense and row-major. `values` is NULL where only the shape matters. */
typedef struct {
    int rank;
    int64_t shape[4];
    float *values;
} Array;

/* Right values, for all of an answer's places or for a sample of them. */
typedef struct {
    int64_t place;
    double value;
} KnownValue;

typedef struct {
    LIST(KnownValue) values;
    double tolerance; /* as a share of the largest */
} Expected;

int64_t array_count(const Array *array);
int64_t array_bytes(const Array *array);

/* Gives a shape its values, which are spread evenly within `reach` of 0. */
Array array_random(Arena *arena, Array shape, float reach);

MUST_USE Status expected_check(const Expected *expected, const float *answer, int64_t count);
