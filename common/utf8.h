/* UTF-8, for text that may hold anything. */
#pragma once

#include <stddef.h>

/* The length of the character that starts here, or 0 if none does. */
size_t utf8_character_length(const char *start);
