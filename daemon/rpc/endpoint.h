/* One address that calls come to. Each has a gRPC server of its own, since nothing else would tell us which
 * address a call came to. Private to this folder. */
#pragma once

#include <grpc/grpc.h>

#include "config/config.h"
#include "daemon/rpc/acceptor.h"
#include "daemon/rpc/lobby.h"

/* Its owner zeroes it and sets the first three fields. */
typedef struct {
    struct Exchange *exchange;
    uv_loop_t *loop;
    int listener; /* its place among the configuration's */

    Arena arena;
    grpc_server *server;
    grpc_server_credentials *credentials;
    bool is_disconnected;

    /* For a Unix socket */
    Acceptor *acceptor;
    Lobby lobby;

    /* For TLS: the files that gRPC has yet to fetch, or NULL */
    _Atomic(struct grpc_ssl_server_certificate_config *) fresh_files;
} Endpoint;

/* Even if it fails, the endpoint must be closed and freed. */
MUST_USE Status endpoint_open(Endpoint *endpoint, const Listener *listener);

/* New connections are shown this certificate. */
void endpoint_set_certificate(Endpoint *endpoint, const TlsFiles *files);

/* Waits for the next call, and for another whenever one arrives, until the server shuts down. */
void endpoint_await_call(Endpoint *endpoint);

RpcPeer endpoint_read_peer(Endpoint *endpoint, Arena *arena, grpc_call *call,
                           const grpc_metadata_array *headers);

/* Drops its connections, and takes no more. */
void endpoint_disconnect(Endpoint *endpoint);

void endpoint_close(Endpoint *endpoint);

/* Once gRPC has shut down, and the loop has ended. */
void endpoint_free(Endpoint *endpoint);
