/* Names and messages come from other clients and from files, so none may steer a terminal. */
#pragma once

#include "common/arena.h"

/* A copy of `text` with a question mark for each control character that is not in `allowed`. */
const char *printable(Arena *arena, const char *text, const char *allowed);
