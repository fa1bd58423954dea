#include "compiler/lang/habits.h"

#include <string.h>

typedef struct {
    const char *spelling;
    size_t lead; /* how much of it the parser takes before it fails */
    const char *advice;
} Habit;

static const Habit habits[] = {
    {"//", 0, "a comment starts with #"},
    {"/*", 0, "a comment starts with #"},
    {"//", 1, "a comment starts with #, and / on integers already rounds down"},
    {"/*", 1, "a comment starts with #"},
    {"**", 1, "a power is pow(x, y)"},
    {"^", 0, "a power is pow(x, y)"},
    {"+=", 0, "each element is defined once, so add with sum[k < n](...)"},
    {"][", 1, "indices share one pair of brackets, as in x[i, j]"},
    {" and ", 1, "write &&"},
    {" or ", 1, "write ||"},
    {" if ", 1, "a choice is CONDITION ? x : y"},
    {" in ", 1, "a range is written k < n"},
};

const char *habit_advice(Arena *arena, SourcePlace place)
{
    for (const Habit *habit = habits; habit < habits + COUNT_OF(habits); habit++) {
        size_t start = place.offset - habit->lead, length = strlen(habit->spelling);
        if (habit->lead <= place.offset && start + length <= place.file->size &&
            memcmp(place.file->bytes + start, habit->spelling, length) == 0)
            return arena_format(arena, "; %s", habit->advice);
    }
    return "";
}
