/* Hands work from gRPC's thread to the loop.
 *
 * It is not a `uv_async_t`, whose receiver spins until the sender has left `uv_async_send`. The wake-up often
 * preempts the sender just there, and the spin then adds to the call's time.
 *
 * Waking the loop takes longer than a small call does. So while the loop sleeps, a sender may stand in for
 * it. One thread at a time is the loop: the one that holds `turn`. */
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
    uv_loop_t *loop;
    int bell; /* an eventfd, rung when the list stops being empty */
    Watch *watch;
    pthread_mutex_t lock;
    InboxItem *first, *last;

    pthread_mutex_t turn;
    uint64_t sleeps_until; /* by the loop's clock; 0 while it is awake */
} Inbox;

MUST_USE Status inbox_open(Inbox *inbox, uv_loop_t *loop);

/* In place of `uv_run`. */
void inbox_run_loop(Inbox *inbox);

/* From any thread. Items are delivered on the loop, in order; each must live until it has been. */
void inbox_post(Inbox *inbox, InboxItem *item);

/* The same, but the item may be delivered before this returns. */
void inbox_hand_over(Inbox *inbox, InboxItem *item);

/* Delivers what is left. */
void inbox_close(Inbox *inbox);
