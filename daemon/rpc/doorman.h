/* Bounds gRPC's TCP connections, and keeps every TCP port listening when descriptors run out.
 *
 * gRPC's C interface does TLS only on connections that it has accepted itself. It has no hook there, and
 * gives a port up for good after one failure. So this file defines `accept4` for the whole program. */
#pragma once

#include <netinet/in.h>

#include "common/arena.h"

typedef LIST(int) Sockets;

/* Sets a descriptor aside, with which to turn callers away when there is no other. */
void doorman_start(void);

/* Connections to this port are counted from now on, and one that is too many is closed at once. */
void doorman_guard_port(int port);

/* Each open connection that came from this port, given in network order, to any of ours. Others may be listed
 * too, such as those that have closed. */
Sockets doorman_sockets_from(Arena *arena, in_port_t port);
