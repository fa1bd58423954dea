#include "common/histogram.h"

#include "common/clock.h"

#define STEPS(unit) (unit), (unit)*5 / 2, (unit)*5

const int64_t histogram_bounds[HISTOGRAM_BOUNDS] = {
    STEPS(MILLISECOND / 10),
    STEPS(MILLISECOND),
    STEPS(10 * MILLISECOND),
    STEPS(100 * MILLISECOND),
    STEPS(SECOND),
    10 * SECOND,
    30 * SECOND,
    60 * SECOND,
};

void histogram_add(Histogram *histogram, int64_t nanoseconds)
{
    int bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && nanoseconds > histogram_bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += nanoseconds > 0 ? nanoseconds : 0;
}
