/* Time, in nanoseconds. */
#pragma once

#include <stdint.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

/* Monotonic, and the same in every process. */
int64_t clock_now(void);

/* Since 1970. */
int64_t clock_calendar(void);
