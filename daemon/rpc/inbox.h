/* Hands work from gRPC's thread to the loop.
 *
 * It is not a `uv_async_t`, whose receiver spins until the sender has left `uv_async_send`. The wake-up often
 * preempts the sender just there, and the spin then adds to the call's time. */
#pragma once

#include <pthread.h>

#include "common/status.h"
#include "daemon/loop.h"

typedef struct InboxItem {
    LoopCallback *deliver;
    void *context;
    struct InboxItem *next;
} InboxItem;

typedef struct {
    int bell; /* an eventfd, rung when the list stops being empty */
    Watch *watch;
    pthread_mutex_t lock;
    InboxItem *first, *last;
} Inbox;

MUST_USE Status inbox_open(Inbox *inbox, uv_loop_t *loop);

/* From any thread. Items are delivered on the loop, in order; each must live until it has been. */
void inbox_post(Inbox *inbox, InboxItem *item);

/* Delivers what is left. */
void inbox_close(Inbox *inbox);
