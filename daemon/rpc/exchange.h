/* What the server and its calls share between gRPC's thread and the loop. Private to this folder. */
#pragma once

#include <grpc/grpc.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "daemon/rpc/endpoint.h"
#include "daemon/rpc/inbox.h"
#include "daemon/rpc/server.h"

/* The tag of an operation in the completion queue. It may complete on either thread. */
typedef struct {
    void (*complete)(void *context, bool succeeded);
    void *context;
} Completion;

static inline void completion_run(const Completion *completion, bool succeeded)
{
    completion->complete(completion->context, succeeded);
}

typedef TAILQ_HEAD(, Transfer) Transfers; /* the oldest first */

typedef struct Exchange {
    RpcOptions options;
    grpc_completion_queue *queue;
    Inbox inbox;
    atomic_size_t buffered_bytes;
    atomic_bool draining;

    /* One for each admitted call, and the server's own until it drains. The last to go posts `drained`. */
    atomic_int holds;
    InboxItem drained;

    /* The loop's alone: calls whose cancel would go unnoticed until the alarm runs `exchange_watch_calls`. */
    TAILQ_HEAD(, RpcCall) unwatched;
    Alarm *watcher;

    pthread_mutex_t transfers_lock;
    Transfers readings, sendings;
    Alarm *sweeper; /* runs `exchange_end_slow_calls` */
} Exchange;

Exchange *server_exchange(RpcServer *server);
void exchange_end_slow_calls(void *context);
void exchange_watch_calls(void *context);
void exchange_release(Exchange *exchange);
