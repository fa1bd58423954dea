#include "common/finding.h"

/* JSON holds only UTF-8, and a path or a compiler's message may be any bytes. */
static json_t *create_string(Arena *arena, const char *bytes)
{
    json_t *string = json_string(bytes);
    if (string)
        return string;
    char *text = arena_format(arena, "%s", bytes);
    for (char *at = text; *at; at++)
        if (*at & 0x80)
            *at = '?';
    return json_string(text);
}

json_t *finding_create(Arena *arena, const char *check, const char *result, const char *detail,
                       const char *fix)
{
    return json_pack("{sosssoso}", "check", create_string(arena, check), "result", result, "detail",
                     create_string(arena, detail), "fix", create_string(arena, fix));
}
