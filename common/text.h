/* A string that grows in an arena. */
#pragma once

#include "common/arena.h"

/* Start one as `Text text = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Text;

void text_append(Text *text, const void *data, size_t length);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vformat(Text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Never NULL, and always terminated. */
const char *text_string(const Text *text);
