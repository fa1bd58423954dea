#include "daemon/loop.h"

#include "common/clock.h"
#include "daemon/owned.h"

struct Watch {
    Arena arena;
    uv_poll_t poll;
    LoopCallback *callback;
    void *context;
};

struct Alarm {
    Arena arena;
    uv_timer_t timer;
    LoopCallback *callback;
    void *context;
};

static void free_closed(uv_handle_t *handle)
{
    owned_free(handle->data);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    Watch *watch = poll->data;
    watch->callback(watch->context);
}

static Watch *watch_for(uv_loop_t *loop, int file, int events, LoopCallback *callback, void *context)
{
    Watch *watch = NEW_OWNED(Watch);
    watch->callback = callback;
    watch->context = context;
    uv_poll_init(loop, &watch->poll, file);
    watch->poll.data = watch;
    uv_poll_start(&watch->poll, events, on_readable);
    return watch;
}

Watch *watch_start(uv_loop_t *loop, int file, LoopCallback *callback, void *context)
{
    return watch_for(loop, file, UV_READABLE, callback, context);
}

Watch *watch_for_hangup(uv_loop_t *loop, int socket, LoopCallback *callback, void *context)
{
    return watch_for(loop, socket, UV_DISCONNECT, callback, context);
}

void watch_end(Watch **watch)
{
    if (*watch)
        uv_close((uv_handle_t *)&(*watch)->poll, free_closed);
    *watch = NULL;
}

static void on_time(uv_timer_t *timer)
{
    Alarm *alarm = timer->data;
    alarm->callback(alarm->context);
}

Alarm *alarm_create(uv_loop_t *loop, LoopCallback *callback, void *context)
{
    Alarm *alarm = NEW_OWNED(Alarm);
    alarm->callback = callback;
    alarm->context = context;
    uv_timer_init(loop, &alarm->timer);
    alarm->timer.data = alarm;
    return alarm;
}

void alarm_set(Alarm *alarm, int64_t nanoseconds_from_now)
{
    /* The loop's clock stands still during a turn, and counts whole milliseconds. An alarm is never early. */
    uv_update_time(alarm->timer.loop);
    uint64_t milliseconds = nanoseconds_from_now > 0 ? (uint64_t)(nanoseconds_from_now / MILLISECOND) + 2 : 0;
    uv_timer_start(&alarm->timer, on_time, milliseconds, 0);
}

bool alarm_is_set(const Alarm *alarm)
{
    return uv_is_active((const uv_handle_t *)&alarm->timer);
}

void alarm_clear(Alarm *alarm)
{
    uv_timer_stop(&alarm->timer);
}

void alarm_free(Alarm *alarm)
{
    if (alarm)
        uv_close((uv_handle_t *)&alarm->timer, free_closed);
}
