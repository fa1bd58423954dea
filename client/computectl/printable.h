/* Names and messages come from other clients and from files, so none may steer a terminal. */
#pragma once

#include "common/arena.h"

/* A copy of `text` with a question mark for each character that is neither plain text nor in `allowed`. */
const char *printable(Arena *arena, const char *text, const char *allowed);

/* For one that may have several lines. All but the first are indented, so none can pass for our own. */
const char *printable_message(Arena *arena, const char *text);
