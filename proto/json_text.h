/* JSON strings from text that nobody has checked: file names, tensor names, a compiler's messages. */
#pragma once

#include <jansson.h>

/* If the text is not UTF-8, which JSON requires, each byte outside ASCII becomes a question mark. */
json_t *json_text(const char *text, size_t length);

/* The same for a C string. NULL gives NULL, for json_pack's `o?` and `o*`. */
json_t *json_c_string(const char *text);
