/* A gRPC server whose handlers run on a libuv loop.
 *
 * gRPC's completion queue needs a thread of its own. That thread admits a call and reads its request, so the
 * loop is woken once at most for a unary call. If the loop is asleep, the thread handles a small request
 * itself. */
#pragma once

#include <uv.h>

#include "config/config.h"
#include "daemon/rpc/call.h"

typedef struct RpcServer RpcServer;

/* It sees every call but probes. */
typedef struct {
    void *context;

    /* Decides from the headers alone, before any of the request is read. If it finds no room on gRPC's
     * thread, it is asked again on the loop. The tab must outlive the server. */
    Status (*admit)(void *context, RpcCall *call, bool is_on_loop, RpcTab **out_tab);

    /* The rest run on the loop. `enter` comes once, before the handler. If it succeeds, `leave` follows once:
     * when the client is answered, or has given up. */
    Status (*enter)(void *context, RpcCall *call, void **out_identity);
    void (*leave)(void *context, void *identity, StatusCode outcome);

    /* Whether a call that may wait can hold a message of `bytes`, while all calls hold `all_bytes`. */
    Status (*allow_message)(void *context, void *identity, int64_t bytes, int64_t all_bytes);

    /* Once for each call, admitted or not, as it is answered or given up, and before `leave`. For a call with
     * no identity it may run on gRPC's thread, and the method may be NULL. */
    void (*witness)(void *context, RpcCall *call, StatusCode outcome, const char *message);
} RpcGate;

typedef struct {
    const RpcMethod *methods;
    int method_count;
    void *context; /* for the handlers */
    RpcGate gate;

    size_t max_request;               /* bytes in one message */
    size_t max_buffered;              /* bytes in the messages of all the calls that have not ended */
    const int64_t *max_transfer_time; /* for one message, either way; only the loop reads it */
} RpcOptions;

MUST_USE Status rpc_server_create(uv_loop_t *loop, const RpcOptions *options, RpcServer **out_server);

/* Adds an address, before the loop runs. Fails if another server has it. */
MUST_USE Status rpc_server_listen(RpcServer *server, const Listener *listener);

/* Takes up new certificates and a new time limit. The listeners are those that were added, in that order. */
void rpc_server_reload(RpcServer *server, const Listener *listeners);

void rpc_server_start(RpcServer *server);

/* Starts to accept on systemd's sockets too. Call it once, and not after `rpc_server_drain`. */
void rpc_server_take_over(RpcServer *server);

/* Until the loop has nothing left to wait for. */
void rpc_server_run_loop(RpcServer *server);

/* Refuses every new call but probes, and closes idle streams. `on_drained` runs once, when all calls have
 * ended and been answered. */
void rpc_server_drain(RpcServer *server, void (*on_drained)(void *context));

/* Drops every connection, which cancels the calls that are left. */
void rpc_server_disconnect(RpcServer *server);

/* Only once drained, or never started. After the loop's next turn, the server can be freed. */
void rpc_server_close(RpcServer *server);
void rpc_server_free(RpcServer *server);
