/* UTF-8, for text that may hold anything. */
#pragma once

#include <stddef.h>

/* The length of the character that starts here, or 0 if none does. */
size_t utf8_character_length(const char *start);

/* The length of the byte order mark that the text starts with, or 0. */
size_t utf8_mark_length(const char *text, size_t size);
