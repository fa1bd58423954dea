/* What web pages, word processors, chats and terminals leave in text that is copied from them. */
#pragma once

#include "common/arena.h"

#define NO_BREAK_SPACE "\u00a0"

/* If the text starts with such a thing, says what it is and what to do: "a curly quote; retype it as \"".
 * Otherwise NULL. */
const char *pasted_advice(const char *text, size_t size);

/* A copy with plain spaces for no-break ones, which a web page gives for indentation. */
char *pasted_with_plain_spaces(Arena *arena, const char *text);
