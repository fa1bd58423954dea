/* The decisions that tuning may overrule. A rule offers each answer that would be valid, and takes the
 * cheapest unless a tuned record names another. So no record can lead to what the rule would not write.
 *
 * Records keep the names of decisions and the spellings of their values. Reuse neither for a new meaning. A
 * rule that is asked again in a later round must make the same offers. */
#pragma once

#include "compiler/schedule/schedule.h"

typedef struct {
    Arena *arena;
    Decision *noted;    /* NULL unless somebody is listening */
    const char *wanted; /* by a record */
    double least;
} Choice;

Choice choice_start(Schedule *schedule, const Stage *stage, const char *decision);

/* Whether this answer is the one to take, of those so far. The format spells it, with no spaces. An infinite
 * cost withdraws the offer. */
bool choice_offer(Choice *choice, double cost, const char *format, ...) PRINTF_LIKE(3, 4);

/* Ask only where both answers are valid, and differ. */
bool choose_whether(Schedule *schedule, const Stage *stage, const char *decision, bool usual);

/* `usual`, or else a power of two from `least` to `most`. The nearer are tried first. */
int64_t choose_number(Schedule *schedule, const Stage *stage, const char *decision, int64_t usual,
                      int64_t least, int64_t most);
