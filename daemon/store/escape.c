#include "daemon/store/escape.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/hash.h"
#include "common/text.h"

enum { MAX_ESCAPED = 200 };

static bool is_plain(unsigned char character, bool is_first)
{
    return (character < 0x80 && isalnum(character)) || strchr(is_first ? "_-" : "._-", character);
}

const char *escape_name(Arena *arena, const char *name)
{
    Text escaped = {.arena = arena};
    for (const char *at = name; *at; at++)
        text_format(&escaped, is_plain((unsigned char)*at, at == name) ? "%c" : "%%%02X", (unsigned char)*at);
    if (escaped.length <= MAX_ESCAPED)
        return text_string(&escaped);
    char hex[HASH_HEX_SIZE];
    hash_to_hex(hash_bytes(name, strlen(name)), hex);
    return arena_format(arena, "%.*s~%s", MAX_ESCAPED - HASH_HEX_SIZE, escaped.data, hex);
}

const char *unescape_name(Arena *arena, const char *escaped)
{
    char *name = arena_alloc(arena, strlen(escaped) + 1), *end = name;
    for (const char *at = escaped; *at; at++) {
        if (at[0] == '%' && at[1] && at[2]) {
            *end++ = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else {
            *end++ = *at;
        }
    }
    return strcmp(escape_name(arena, name), escaped) == 0 ? name : NULL;
}
