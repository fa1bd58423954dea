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
    Watch *watch;
    Alarm *pause;
} Acceptor;

/* Replaces a socket file that nobody listens on. */
MUST_USE Status acceptor_open(Acceptor *acceptor);

/* Removes the socket file. */
void acceptor_close(Acceptor *acceptor);
