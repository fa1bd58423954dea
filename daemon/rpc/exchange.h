/* What the server and its calls share between gRPC's thread and the loop. Private to this folder. */
#pragma once

#include <grpc/grpc.h>
#include <stdatomic.h>

#include "daemon/rpc/inbox.h"
#include "daemon/rpc/server.h"

/* The tag of an operation in the completion queue. It completes on gRPC's thread. */
typedef struct {
    void (*complete)(void *context, bool succeeded);
    void *context;
} Completion;

typedef struct {
    RpcOptions options;
    grpc_server *server;
    grpc_completion_queue *queue;
    Inbox inbox;
    atomic_size_t buffered_bytes;
    atomic_bool draining;

    /* One for each admitted call, and the server's own until it drains. The last to go posts `drained`. */
    atomic_int holds;
    InboxItem drained;
} Exchange;

/* Waits for the next call, and for another whenever one arrives, until the server shuts down. */
void exchange_await_call(Exchange *exchange);

void exchange_release(Exchange *exchange);
