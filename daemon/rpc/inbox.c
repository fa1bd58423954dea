#include "daemon/rpc/inbox.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "common/file.h"

static void deliver_all(void *context)
{
    Inbox *inbox = context;
    eventfd_t rings;
    eventfd_read(inbox->bell, &rings);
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

Status inbox_open(Inbox *inbox, uv_loop_t *loop)
{
    *inbox = (Inbox){
        .loop = loop,
        .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .turn = PTHREAD_MUTEX_INITIALIZER,
    };
    if (inbox->bell < 0)
        return status_from_errno(errno, "cannot make an eventfd");
    inbox->watch = watch_start(loop, inbox->bell, deliver_all, inbox);
    return OK;
}

/* libuv gives a time-out of 0 whenever it has work of its own, such as a new watch. */
static uint64_t next_due(uv_loop_t *loop)
{
    int timeout = uv_backend_timeout(loop);
    return timeout < 0 ? UINT64_MAX : uv_now(loop) + (uint64_t)timeout;
}

void inbox_run_loop(Inbox *inbox)
{
    struct pollfd events = {.fd = uv_backend_fd(inbox->loop), .events = POLLIN};
    pthread_mutex_lock(&inbox->turn);
    while (uv_run(inbox->loop, UV_RUN_NOWAIT)) {
        uv_update_time(inbox->loop);
        int timeout = uv_backend_timeout(inbox->loop);
        inbox->sleeps_until = next_due(inbox->loop);
        pthread_mutex_unlock(&inbox->turn);
        poll(&events, 1, timeout);
        pthread_mutex_lock(&inbox->turn);
        inbox->sleeps_until = 0;
    }
    pthread_mutex_unlock(&inbox->turn);
}

void inbox_post(Inbox *inbox, InboxItem *item)
{
    item->next = NULL;
    pthread_mutex_lock(&inbox->lock);
    bool was_empty = !inbox->last;
    *(was_empty ? &inbox->first : &inbox->last->next) = item;
    inbox->last = item;
    pthread_mutex_unlock(&inbox->lock);
    if (was_empty)
        eventfd_write(inbox->bell, 1);
}

static bool is_empty(Inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    bool empty = !inbox->first;
    pthread_mutex_unlock(&inbox->lock);
    return empty;
}

static bool stand_in(Inbox *inbox, const InboxItem *item)
{
    if (pthread_mutex_trylock(&inbox->turn) != 0)
        return false;
    bool may = inbox->sleeps_until && is_empty(inbox);
    if (may)
        item->deliver(item->context);
    /* The item may have set an alarm that the loop would sleep through. */
    if (may && next_due(inbox->loop) < inbox->sleeps_until)
        eventfd_write(inbox->bell, 1);
    pthread_mutex_unlock(&inbox->turn);
    return may;
}

void inbox_hand_over(Inbox *inbox, InboxItem *item)
{
    if (!stand_in(inbox, item))
        inbox_post(inbox, item);
}

void inbox_close(Inbox *inbox)
{
    deliver_all(inbox);
    watch_end(&inbox->watch);
    file_close(&inbox->bell);
}
