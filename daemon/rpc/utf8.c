#include "daemon/rpc/utf8.h"

#include <stdbool.h>
#include <string.h>

#include "common/utf8.h"

char *utf8_for_reply(Arena *arena, const char *text)
{
    static const char ellipsis[] = "...";
    size_t size = strnlen(text, MAX_MESSAGE_BYTES + 1);
    bool cut = size > MAX_MESSAGE_BYTES;
    size_t limit = cut ? MAX_MESSAGE_BYTES - strlen(ellipsis) : size;
    char *copy = arena_alloc(arena, size + 1);
    size_t at = 0;
    while (at < limit) {
        size_t length = utf8_character_length(text + at);
        if (at + length > limit)
            break;
        if (length == 0)
            copy[at++] = '?';
        memcpy(copy + at, text + at, length);
        at += length;
    }
    if (cut)
        memcpy(copy + at, ellipsis, sizeof ellipsis);
    return copy;
}
