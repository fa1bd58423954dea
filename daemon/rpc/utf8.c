#include "daemon/rpc/utf8.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The length of the character that starts here, or 0 if none does. */
static size_t character_length(const unsigned char *text)
{
    static const uint32_t least_for_length[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least_for_length[length] || code > 0x10ffff || surrogate ? 0 : length;
}

char *utf8_for_reply(Arena *arena, const char *text)
{
    static const char ellipsis[] = "...";
    size_t size = strnlen(text, MAX_MESSAGE_BYTES + 1);
    bool cut = size > MAX_MESSAGE_BYTES;
    size_t limit = cut ? MAX_MESSAGE_BYTES - strlen(ellipsis) : size;
    char *copy = arena_alloc(arena, size + 1);
    size_t at = 0;
    while (at < limit) {
        size_t length = character_length((const unsigned char *)text + at);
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
