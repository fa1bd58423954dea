/* Messages between two of our processes: bytes of any size, and perhaps an open file. A message is one packet
 * of a socket pair, so it arrives whole or not at all; a large one travels in a memfd. */
#pragma once

#include "common/bytes.h"

/* Both ends block. A send never waits if the peer has received all earlier messages, and a receive never
 * waits on a socket that polls readable. */
MUST_USE Status channel_open(int out_sockets[2]);

/* The caller keeps `file`, which is -1 for none. UNAVAILABLE if the peer has gone. */
MUST_USE Status channel_send(int socket, Bytes message, int file);

/* The caller closes `*out_file`, which is -1 if none came. With NULL, one that came is closed. UNAVAILABLE if
 * the peer has gone. */
MUST_USE Status channel_receive(Arena *arena, int socket, Bytes *out_message, int *out_file);
