/* A listening Unix socket. We accept connections ourselves because gRPC would not tell us who made them. */
#pragma once

#include "common/status.h"
#include "daemon/loop.h"

/* Its owner sets the first four fields. */
typedef struct {
    uv_loop_t *loop;
    const char *path;
    void (*on_connection)(void *context, int socket); /* takes the socket, which does not block */
    void *context;

    int socket;
    bool is_inherited; /* from systemd, which keeps it open */
    Watch *watch;
    Alarm *pause;
} Acceptor;

/* Takes systemd's socket at that path, or else makes one, replacing a file that nobody listens on. */
MUST_USE Status acceptor_open(Acceptor *acceptor);

/* Connections to a socket of systemd's wait there, other than between these two calls. */
void acceptor_take_over(Acceptor *acceptor);
void acceptor_hand_back(Acceptor *acceptor);

/* Removes the socket file, unless it is systemd's. */
void acceptor_close(Acceptor *acceptor);
