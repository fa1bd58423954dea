/* How much of the machine this process may use, once its control groups have had their say. */
#pragma once

#include <stdint.h>

typedef struct {
    double core_quota;        /* in cores' worth of time; 0 if there is none */
    int64_t memory;           /* in bytes */
    int64_t memory_available; /* what could be had now, counting caches that the kernel would give up */
} MachineLimits;

MachineLimits machine_limits(void);

/* The same, with /proc and /sys found under `root`. */
MachineLimits machine_limits_under(const char *root);
