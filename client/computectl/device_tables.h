/* The tables that `devices` and `status` share. Each reads a report that has a list of `devices`. */
#pragma once

#include "client/computectl/session.h"

void device_table_print(Arena *arena, const json_t *report);

/* The report's own libraries and its devices', after a blank line. Prints nothing if there are none. */
void library_table_print(Arena *arena, const json_t *report);
