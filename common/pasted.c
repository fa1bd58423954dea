#include "common/pasted.h"

#include <stdbool.h>
#include <string.h>

#include "common/prefix.h"

static const struct {
    const char *spellings[5], *advice;
} pasted[] = {
    {{"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"}, "a curly quote; retype it as \""},
    {{"\u2212", "\u2010", "\u2011", "\u2013", "\u2014"}, "a dash that is not ASCII's; retype it as -"},
    {{"\u200b", "\u2060", "\ufeff"}, "an invisible character; delete it, or retype the line"},
    {{"```"}, "a Markdown code fence; remove its line, and the one that closes it"},
    {{"\x1b["}, "a terminal's colour code; copy the text without colours"},
    {{"\xff\xfe", "\xfe\xff"}, "the mark of UTF-16; save the file as UTF-8"},
};

const char *pasted_advice(const char *text, size_t size)
{
    for (int row = 0; row < COUNT_OF(pasted); row++) {
        const char *const *spellings = pasted[row].spellings;
        for (int i = 0; i < COUNT_OF(pasted[row].spellings) && spellings[i]; i++)
            if (strlen(spellings[i]) <= size && memcmp(text, spellings[i], strlen(spellings[i])) == 0)
                return pasted[row].advice;
    }
    return NULL;
}

char *pasted_with_plain_spaces(Arena *arena, const char *text)
{
    char *plain = arena_alloc(arena, strlen(text) + 1);
    for (char *end = plain; *text; end++) {
        bool is_space = starts_with(text, NO_BREAK_SPACE);
        *end = (char)(is_space ? ' ' : *text);
        text += is_space ? strlen(NO_BREAK_SPACE) : 1;
    }
    return plain;
}
