/* Hands work from gRPC's thread to the loop. */
#pragma once

#include <pthread.h>
#include <uv.h>

typedef struct InboxItem {
    void (*deliver)(void *context);
    void *context;
    struct InboxItem *next;
} InboxItem;

typedef struct {
    uv_async_t wake;
    pthread_mutex_t lock;
    InboxItem *first, *last;
} Inbox;

void inbox_open(Inbox *inbox, uv_loop_t *loop);

/* From any thread. Items are delivered on the loop, in order; each must live until it has been. */
void inbox_post(Inbox *inbox, InboxItem *item);

/* Delivers what is left. The inbox must live until the loop's next turn. */
void inbox_close(Inbox *inbox);
