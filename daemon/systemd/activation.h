/* The listening sockets that systemd passes to a daemon that it starts. They outlive the daemon, so callers
 * wait through a restart. */
#pragma once

#include "config/config.h"

/* Takes them, and removes their variables from the environment. Call it before there are other threads. All
 * must be Unix stream sockets that have paths. */
MUST_USE Status activation_take_sockets(void);

/* Makes each a listener, unless it is one already. They replace the default socket. For any thread. */
void activation_add_listeners(Arena *arena, Config *config);

/* The one that listens at `path`, or -1. It does not block, and is the caller's to close. */
int activation_find_socket(const char *path);
