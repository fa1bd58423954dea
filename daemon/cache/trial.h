/* Compares a specialised plan with the general one, on real requests that take them by turns. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TRIAL_RUNS = 15 }; /* of each */

/* It starts zeroed. Both arrays are by whether the plan is the specialised one. */
typedef struct {
    int64_t times[2][TRIAL_RUNS];
    int counts[2];
} Trial;

bool trial_wants_specialised(const Trial *trial);

/* A time for the plan whose turn it is not is ignored, so both meet the same state of the machine. */
void trial_note(Trial *trial, bool is_specialised, int64_t time);

bool trial_is_over(const Trial *trial);
int64_t trial_median(const Trial *trial, bool is_specialised); /* once it is over */
