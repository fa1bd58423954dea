/* Any name as part of a file's name. */
#pragma once

#include "common/arena.h"

/* Writes %XX for a leading dot, and for each byte other than a letter, a digit or one of "._-". The result
 * leaves room in a file's name for 50 more bytes: one that would not is cut, and ends in "~" and a hash. */
const char *escape_name(Arena *arena, const char *name);

/* NULL if it was cut, or if `escape_name` would not have given it. */
const char *unescape_name(Arena *arena, const char *escaped);
