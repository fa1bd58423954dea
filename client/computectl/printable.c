#include "client/computectl/printable.h"

#include <stdbool.h>
#include <string.h>

const char *printable(Arena *arena, const char *text, const char *allowed)
{
    char *copy = arena_alloc(arena, strlen(text) + 1), *end = copy;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        /* Terminals also obey U+0080 to U+009F. */
        bool is_wide_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f;
        bool is_control = is_wide_control || ((*at < ' ' || *at == 0x7f) && !strchr(allowed, *at));
        *end++ = (char)(is_control ? '?' : *at);
        at += is_wide_control;
    }
    return copy;
}
