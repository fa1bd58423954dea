/* Where a daemon with no `listen` setting puts its socket, and so where clients look for one. */
#pragma once

#include "common/arena.h"

#define SYSTEM_SOCKET_PATH "/run/computed/computed.sock"

/* For root, the system's. For others, $XDG_RUNTIME_DIR/computed/computed.sock, or where that is unset,
 * computed.sock in their state folder. */
const char *address_default_socket(Arena *arena);

/* The first socket that accepts a connection, of this user's and then the system's. If none does, the one
 * that a daemon started by this user would have. */
const char *address_find_socket(Arena *arena);

/* For root, /var/lib/computed. For others, computed in $XDG_STATE_HOME or ~/.local/state. */
const char *address_default_state_folder(Arena *arena);
