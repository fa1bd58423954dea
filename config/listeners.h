/* The `listen` and `http` sections. */
#pragma once

#include "config/config.h"
#include "config/value.h"

ValueReader listeners_read;      /* Config */
ValueReader listeners_read_http; /* Listener */

/* Once the whole file has been read: adds the default socket if none is listed, and checks what the others
 * need. */
MUST_USE Status listeners_finish(Arena *arena, Config *config);
