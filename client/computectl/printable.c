#include "client/computectl/printable.h"

#include <string.h>

#include "common/text.h"
#include "common/utf8.h"

const char *printable(Arena *arena, const char *text, const char *allowed)
{
    Text copy = {.arena = arena};
    while (*text) {
        Utf8Character character = utf8_read(text);
        bool is_kept = character.is_plain || strchr(allowed, *text);
        text_append(&copy, is_kept ? text : "?", is_kept ? character.length : 1);
        text += character.length;
    }
    return text_string(&copy);
}

static bool has_line_at_margin(const char *text)
{
    for (const char *end = text; (end = strchr(end, '\n')); end++)
        if (end[1] != ' ')
            return true;
    return false;
}

const char *printable_message(Arena *arena, const char *text)
{
    text = printable(arena, text, "\n\t");
    if (!has_line_at_margin(text))
        return text;
    Text copy = {.arena = arena};
    for (; *text; text++)
        text_format(&copy, "%c%s", *text, *text == '\n' ? "  " : "");
    return text_string(&copy);
}
