#include "common/text.h"

#include <stdio.h>
#include <string.h>

static char *reserve(Text *text, size_t more)
{
    if (text->length + more >= text->capacity) {
        text->capacity = 2 * (text->length + more) + 32;
        char *larger = arena_alloc(text->arena, text->capacity);
        text->data = text->length ? memcpy(larger, text->data, text->length) : larger;
    }
    return text->data + text->length;
}

void text_append(Text *text, const void *data, size_t length)
{
    if (!length)
        return;
    memcpy(reserve(text, length), data, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_vformat(Text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char brief[128]; /* most texts fit, and so are formatted only once */
    size_t length = (size_t)vsnprintf(brief, sizeof brief, format, arguments);
    char *end = reserve(text, length);
    if (length < sizeof brief)
        memcpy(end, brief, length + 1);
    else
        vsnprintf(end, length + 1, format, again);
    va_end(again);
    text->length += length;
}

void text_format(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, format, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text)
{
    return text->length ? text->data : "";
}
