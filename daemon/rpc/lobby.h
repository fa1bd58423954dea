/* Where a Unix connection waits while another thread looks its user up, so that no call has to. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "daemon/rpc/peer.h"

/* Its owner zeroes it, and sets the fields down to `lock`. */
typedef struct {
    uv_loop_t *loop;
    void (*on_known)(void *context, int socket); /* takes the socket */
    void *context;
    pthread_mutex_t lock;

    Arena arena;
    LIST(struct Visitor *) by_socket; /* each stays until its socket's number is used again */
} Lobby;

/* Takes the socket, and closes it if its user has too many. */
void lobby_enter(Lobby *lobby, int socket);

/* From any thread, for a socket that is open. The copy lives in `arena`. */
bool lobby_find_user(Lobby *lobby, int socket, Arena *arena, UnixUser *out_user);

/* Once the loop has ended. */
void lobby_free(Lobby *lobby);
