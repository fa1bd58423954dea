/* How many durations fell under each of some fixed bounds. */
#pragma once

#include <stdint.h>

enum { HISTOGRAM_BOUNDS = 18 };

/* In nanoseconds, rising. */
extern const int64_t histogram_bounds[HISTOGRAM_BOUNDS];

/* It starts zeroed. */
typedef struct {
    uint64_t counts[HISTOGRAM_BOUNDS + 1]; /* above the bound before, and not above this one, if any */
    int64_t sum;
} Histogram;

void histogram_add(Histogram *histogram, int64_t nanoseconds);
