/* Seeded choices for the property tests. A seed gives the same case on every machine, so long as no two
 * choices are made in the arguments of one call, whose order C leaves open. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/arena.h"

typedef struct {
    uint64_t state;
} Random;

/* From `low` to `high`, both included. */
int random_between(Random *random, int low, int high);
int random_below(Random *random, int count);
bool random_percent(Random *random, int chance);

/* Fills `out_order` with 0 to `count` - 1, in any order. */
void random_order(Random *random, int count, int *out_order);

#define RANDOM_PICK(random, array) ((array)[random_below(random, COUNT_OF(array))])
#define RANDOM_ITEM(random, list) ((list).items[random_below(random, (list).count)])

/* Case number i of a run has the seed PROPERTY_SEED + i, and there are PROPERTY_CASES of them. */
typedef struct {
    int64_t first, end;
} Seeds;

Seeds seeds_from_environment(int usual_count);
