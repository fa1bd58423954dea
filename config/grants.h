/* The devices that clients are given. */
#pragma once

#include "config/config.h"
#include "config/value.h"

ValueReader grants_read_one; /* ClientSpec */

/* Checks that each device that a client is given by name is among `names`. Those of the back ends in
 * `uncounted` pass, since nobody knows how many cards they have. */
MUST_USE Status grants_check(Arena *arena, const Config *config, Words names, Words uncounted);

/* The same, as far as the configuration alone can tell. */
MUST_USE Status grants_check_listed(Arena *arena, const Config *config);
