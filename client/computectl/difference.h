/* How far a tensor is from its true values, summed one element at a time, and what to make of that. */
#pragma once

#include <stdint.h>

#include "common/status.h"

typedef enum { VERDICT_RIGHT, VERDICT_WRONG, VERDICT_ABNORMAL, VERDICT_COUNT } Verdict;

/* All zero is an empty one. The sums are wide, so that no finite f64 can overflow them. */
typedef struct {
    int64_t count;                           /* of all the places that were added */
    int64_t finite;                          /* places where both sides are finite, which alone are summed */
    long double distance, square, magnitude; /* of |test - truth|, of its square, and of |truth| */
    int64_t abnormal;                        /* places with a NaN or an infinity that the other side lacks */
    struct {
        int64_t index;
        double truth, test;
    } first_abnormal;
} Difference;

void difference_add(Difference *difference, double truth, double test);

/* sum |test - truth| / sum |truth|. It is 0 for equal tensors, and infinite if only the truth is all zeros.
 */
double difference_error_rate(const Difference *difference);
double difference_mean_square(const Difference *difference);

/* Tensors of unequal lengths are abnormal too, which is for the caller to see. */
Verdict difference_verdict(const Difference *difference, double threshold);

/* "right", "wrong" or "abnormal". */
const char *verdict_name(Verdict verdict);

/* The largest error rate that is right. `word` is the value of --threshold, or NULL for the default. */
MUST_USE Status difference_parse_threshold(const char *word, double *out_threshold);
