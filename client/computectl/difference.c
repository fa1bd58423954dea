#include "client/computectl/difference.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

static const double DEFAULT_THRESHOLD = 0.05;

void difference_add(Difference *difference, double truth, double test)
{
    int64_t index = difference->count++;
    if (isfinite(truth) && isfinite(test)) {
        long double distance = fabsl((long double)test - truth);
        difference->finite++;
        difference->distance += distance;
        difference->square += distance * distance;
        difference->magnitude += fabs(truth);
        return;
    }
    bool agree = truth == test || (isnan(truth) && isnan(test));
    if (!agree && !difference->abnormal++) {
        difference->first_abnormal.index = index;
        difference->first_abnormal.truth = truth;
        difference->first_abnormal.test = test;
    }
}

double difference_error_rate(const Difference *difference)
{
    if (difference->distance == 0)
        return 0;
    return difference->magnitude == 0 ? INFINITY : (double)(difference->distance / difference->magnitude);
}

double difference_mean_square(const Difference *difference)
{
    return difference->finite ? (double)(difference->square / (long double)difference->finite) : 0;
}

Verdict difference_verdict(const Difference *difference, double threshold)
{
    if (difference->abnormal)
        return VERDICT_ABNORMAL;
    return difference_error_rate(difference) <= threshold ? VERDICT_RIGHT : VERDICT_WRONG;
}

const char *verdict_name(Verdict verdict)
{
    static const char *const NAMES[VERDICT_COUNT] = {"right", "wrong", "abnormal"};
    return NAMES[verdict];
}

Status difference_parse_threshold(const char *word, double *out_threshold)
{
    char *end = NULL;
    *out_threshold = word ? strtod(word, &end) : DEFAULT_THRESHOLD;
    if (word && (end == word || *end || !isfinite(*out_threshold) || *out_threshold < 0))
        return status_error(STATUS_INVALID_ARGUMENT,
                            "--threshold: expected an error rate of 0 or more, such as 0.05, got \"%s\"",
                            word);
    return OK;
}
