#include "common/utf8.h"

#include <string.h>

size_t utf8_character_length(const char *start)
{
    static const uint32_t least_for_length[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *text = (const unsigned char *)start;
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

static bool is_plain(uint32_t code)
{
    bool is_control = code < ' ' || (code >= 0x7f && code <= 0x9f);
    bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return !is_control && !breaks_or_reorders;
}

Utf8Character utf8_read(const char *start)
{
    size_t length = utf8_character_length(start);
    if (length == 0)
        return (Utf8Character){0xfffd, 1, false};
    uint32_t code = (unsigned char)start[0] & (length == 1 ? 0x7fU : 0x7fU >> length);
    for (size_t i = 1; i < length; i++)
        code = code << 6 | ((unsigned char)start[i] & 0x3fU);
    return (Utf8Character){code, length, is_plain(code)};
}

size_t utf8_mark_length(const char *text, size_t size)
{
    static const char mark[] = "\xef\xbb\xbf";
    return size >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}
