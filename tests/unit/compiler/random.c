#include "tests/unit/compiler/random.h"

#include <stdlib.h>

/* The state counts in steps of the golden ratio, and is scrambled on the way out, so that neighbouring seeds
 * give unrelated cases. */
static uint64_t random_bits(Random *random)
{
    const uint64_t golden = 0x9e3779b97f4a7c15U;
    uint64_t bits = random->state += golden;
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * golden;
    return bits >> 24;
}

int random_below(Random *random, int count)
{
    if (count < 1)
        abort();
    return (int)(random_bits(random) % (uint64_t)count);
}

int random_between(Random *random, int low, int high)
{
    return low + random_below(random, high - low + 1);
}

bool random_percent(Random *random, int chance)
{
    return random_below(random, 100) < chance;
}

void random_order(Random *random, int count, int *out_order)
{
    for (int i = 0; i < count; i++) {
        int other = random_below(random, i + 1);
        out_order[i] = other == i ? i : out_order[other];
        out_order[other] = i;
    }
}

static int64_t setting(const char *name, int64_t usual)
{
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : usual;
}

Seeds seeds_from_environment(int usual_count)
{
    int64_t first = setting("PROPERTY_SEED", 1);
    return (Seeds){first, first + setting("PROPERTY_CASES", usual_count)};
}
