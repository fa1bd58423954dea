/* UTF-8, for text that may hold anything. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t code; /* U+FFFD for a byte that starts no character */
    size_t length; /* at least 1 */
    bool is_plain; /* it is valid, and neither steers a terminal, ends a line nor reorders the text */
} Utf8Character;

Utf8Character utf8_read(const char *start);

/* The length of the character that starts here, or 0 if none does. */
size_t utf8_character_length(const char *start);

/* The length of the byte order mark that the text starts with, or 0. */
size_t utf8_mark_length(const char *text, size_t size);
