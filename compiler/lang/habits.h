/* Advice for people who write as they would in C or Python. */
#pragma once

#include "compiler/schedule/directive.h"

/* An ending for a syntax error at `place`: "; " and what to write instead, or "" if no habit explains it. */
const char *habit_advice(Arena *arena, SourcePlace place);
