/* The floats that are not finite, as a set of their kinds. */
#pragma once

#include <math.h>

typedef unsigned NonFinite;

enum {
    NON_FINITE_NAN = 1,
    NON_FINITE_POSITIVE = 2,
    NON_FINITE_NEGATIVE = 4,
    NON_FINITE_INFINITIES = NON_FINITE_POSITIVE | NON_FINITE_NEGATIVE,
    NON_FINITE_ALL = NON_FINITE_NAN | NON_FINITE_INFINITIES,
};

static inline NonFinite non_finite_kind(double value)
{
    if (isfinite(value))
        return 0;
    return isnan(value) ? NON_FINITE_NAN : value > 0 ? NON_FINITE_POSITIVE : NON_FINITE_NEGATIVE;
}
