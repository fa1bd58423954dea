/* A gRPC server whose handlers run on a libuv loop.
 *
 * gRPC's completion queue needs a thread of its own. That thread admits a call and reads its request, so the
 * loop is woken once for a unary call, when there is something to do. */
#pragma once

#include <uv.h>

#include "daemon/rpc/call.h"

typedef struct RpcServer RpcServer;

typedef struct {
    const RpcMethod *methods;
    int method_count;
    void *context; /* for the handlers */
    void *gate;    /* for the next three, which see every call but probes */

    /* Decides from the headers alone, before any of the request is read. Runs on either thread. */
    Status (*admit)(void *gate, RpcCall *call);

    /* Runs on the loop, once, before the handler. If it succeeds, `leave` follows once, on the loop: when the
     * client is answered, or has given up. */
    Status (*enter)(void *gate, RpcCall *call, void **out_identity);
    void (*leave)(void *gate, void *identity, StatusCode outcome);

    size_t max_request;  /* bytes in one message */
    size_t max_buffered; /* bytes in the messages of all the calls that have not ended */
} RpcOptions;

MUST_USE Status rpc_server_create(uv_loop_t *loop, const RpcOptions *options, RpcServer **out_server);

/* Adds a Unix socket, before the loop runs. Fails if another server has it. */
MUST_USE Status rpc_server_listen(RpcServer *server, const char *path);

void rpc_server_start(RpcServer *server);

/* Refuses every new call but probes. `on_drained` runs once, when all calls have ended and been answered. */
void rpc_server_drain(RpcServer *server, void (*on_drained)(void *context));

/* Drops every connection, which cancels the calls that are left. */
void rpc_server_disconnect(RpcServer *server);

/* Only once drained, or never started. After the loop's next turn, the server can be freed. */
void rpc_server_close(RpcServer *server);
void rpc_server_free(RpcServer *server);
