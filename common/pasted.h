/* What web pages, word processors, chats and terminals leave in text that is copied from them. */
#pragma once

#include <stddef.h>

#define NO_BREAK_SPACE "\u00a0"

/* If the text starts with such a thing, says what it is and what to do: "a curly quote; retype it as \"".
 * Otherwise NULL. */
const char *pasted_advice(const char *text, size_t size);
