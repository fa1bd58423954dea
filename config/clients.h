/* The `clients` section. */
#pragma once

#include "config/config.h"
#include "config/value.h"

ValueReader clients_read; /* Config */

/* For a configuration without the section: root and the daemon's user, as admins. */
void clients_add_defaults(Arena *arena, Config *config);
