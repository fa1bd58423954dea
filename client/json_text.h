/* JSON strings from text that nobody has checked: file names, tensor names, a compiler's messages. */
#pragma once

#include <jansson.h>

/* If the text is not UTF-8, which JSON requires, each byte outside ASCII becomes a question mark. */
json_t *json_text(const char *text, size_t length);
