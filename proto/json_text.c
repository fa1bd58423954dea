#include "proto/json_text.h"

#include <string.h>

#include "common/arena.h"

json_t *json_text(const char *text, size_t length)
{
    json_t *string = json_stringn(text, length);
    if (string)
        return string;
    Arena arena = {0};
    char *ascii = arena_string(&arena, text, length);
    for (size_t at = 0; at < length; at++)
        if (ascii[at] & 0x80)
            ascii[at] = '?';
    string = json_stringn(ascii, length);
    arena_free(&arena);
    return string;
}

json_t *json_c_string(const char *text)
{
    return text ? json_text(text, strlen(text)) : NULL;
}
