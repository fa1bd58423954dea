/* Shows the profile in a report of `bench`. */
#pragma once

#include "client/computectl/session.h"

void profile_print(Arena *arena, const json_t *report);

/* In Chrome's trace event format, which Perfetto opens. */
MUST_USE Status profile_write_trace(Session *session, const json_t *report, const char *path);
