/* Comparing 64-bit integers. */
#pragma once

#include <stdint.h>

static inline int64_t integer_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t integer_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Orders two of them, for `qsort` or `tsearch`. */
static inline int integer_compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}
