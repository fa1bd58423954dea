#include "daemon/rpc/inbox.h"

static void deliver_all(uv_async_t *wake)
{
    Inbox *inbox = wake->data;
    pthread_mutex_lock(&inbox->lock);
    InboxItem *item = inbox->first;
    inbox->first = inbox->last = NULL;
    pthread_mutex_unlock(&inbox->lock);
    while (item) {
        InboxItem *next = item->next;
        item->deliver(item->context);
        item = next;
    }
}

void inbox_open(Inbox *inbox, uv_loop_t *loop)
{
    *inbox = (Inbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    uv_async_init(loop, &inbox->wake, deliver_all);
    inbox->wake.data = inbox;
}

void inbox_post(Inbox *inbox, InboxItem *item)
{
    item->next = NULL;
    pthread_mutex_lock(&inbox->lock);
    *(inbox->last ? &inbox->last->next : &inbox->first) = item;
    inbox->last = item;
    pthread_mutex_unlock(&inbox->lock);
    uv_async_send(&inbox->wake);
}

void inbox_close(Inbox *inbox)
{
    deliver_all(&inbox->wake);
    uv_close((uv_handle_t *)&inbox->wake, NULL);
}
