#include "common/quantity.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arena.h"
#include "common/clock.h"
#include "common/pasted.h"
#include "common/prefix.h"

typedef struct {
    QuantityKind kind;
    const char *spellings[5];
    double value;
} Unit;

/* A lone letter is a power of two, as it is to systemd and Docker. */
static const Unit units[] = {
    {QUANTITY_SIZE, {"", "b", "byte", "bytes"}, 1},
    {QUANTITY_SIZE, {"kb"}, 1e3},
    {QUANTITY_SIZE, {"mb"}, 1e6},
    {QUANTITY_SIZE, {"gb"}, 1e9},
    {QUANTITY_SIZE, {"tb"}, 1e12},
    {QUANTITY_SIZE, {"kib", "ki", "k"}, 0x1p10},
    {QUANTITY_SIZE, {"mib", "mi", "m"}, 0x1p20},
    {QUANTITY_SIZE, {"gib", "gi", "g"}, 0x1p30},
    {QUANTITY_SIZE, {"tib", "ti", "t"}, 0x1p40},
    {QUANTITY_TIME, {"ms", "msec", "millisecond", "milliseconds"}, MILLISECOND},
    {QUANTITY_TIME, {"s", "sec", "secs", "second", "seconds"}, SECOND},
    {QUANTITY_TIME, {""}, SECOND},
    {QUANTITY_TIME, {"m", "min", "mins", "minute", "minutes"}, 60.0 * SECOND},
    {QUANTITY_TIME, {"h", "hr", "hrs", "hour", "hours"}, 3600.0 * SECOND},
    {QUANTITY_TIME, {"d", "day", "days"}, 86400.0 * SECOND},
};

/* Leaves room to add one to a clock, or to another. */
#define LARGEST 0x1p61

static const char *skip_blanks(const char *text)
{
    for (;;) {
        if (isblank((unsigned char)*text))
            text++;
        else if (starts_with(text, NO_BREAK_SPACE))
            text += strlen(NO_BREAK_SPACE);
        else
            return text;
    }
}

static const Unit *find_unit(QuantityKind kind, const char *name, size_t length)
{
    for (const Unit *unit = units; unit < units + COUNT_OF(units); unit++)
        for (int i = 0; unit->kind == kind && i < COUNT_OF(unit->spellings) && unit->spellings[i]; i++)
            if (strlen(unit->spellings[i]) == length && strncasecmp(unit->spellings[i], name, length) == 0)
                return unit;
    return NULL;
}

bool quantity_parse(const char *text, QuantityKind kind, int64_t *out_value)
{
    double total = 0;
    int terms = 0;
    do {
        char *name;
        double number = strtod(text, &name);
        if (name == text || !(number >= 0))
            return false;
        text = skip_blanks(name);
        size_t length = 0;
        while (isalpha((unsigned char)text[length]))
            length++;
        const Unit *unit = find_unit(kind, text, length);
        text = skip_blanks(text + length);

        /* Only times come in several parts, and then each needs its unit: "1 000" is not 1 + 0. */
        bool has_parts = terms++ > 0 || *text;
        if (!unit || (has_parts && (kind != QUANTITY_TIME || length == 0)))
            return false;
        total += number * unit->value;
    } while (*text);

    if (total > LARGEST)
        return false;
    *out_value = llround(total);
    return true;
}
