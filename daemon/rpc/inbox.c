#include "daemon/rpc/inbox.h"

#include <errno.h>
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
    *inbox = (Inbox){.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .lock = PTHREAD_MUTEX_INITIALIZER};
    if (inbox->bell < 0)
        return status_from_errno(errno, "cannot make an eventfd");
    inbox->watch = watch_start(loop, inbox->bell, deliver_all, inbox);
    return OK;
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

void inbox_close(Inbox *inbox)
{
    deliver_all(inbox);
    watch_end(&inbox->watch);
    file_close(&inbox->bell);
}
