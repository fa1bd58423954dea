#include "daemon/systemd/notifier.h"

#include <inttypes.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "common/clock.h"
#include "daemon/daemon.h"
#include "daemon/owned.h"

#define TIME_TO_CLOSE (30 * SECOND) /* after the grace, for workers to give up their devices */

typedef enum { STARTING, SERVING, RELOADING, STOPPING } Phase;

struct Notifier {
    Arena arena;
    Daemon *daemon;
    uv_check_t after_turn;
    Alarm *watchdog;
    int64_t watchdog_interval;

    /* What systemd was last told */
    Phase phase;
    uint64_t reload_round;
    const char *status;
};

static void announce_status(Notifier *notifier, const char *status)
{
    if (status != notifier->status)
        sd_notifyf(false, "STATUS=%s", status);
    notifier->status = status;
}

static void announce_stop(Notifier *notifier)
{
    if (notifier->phase == STOPPING)
        return;
    const Limits *limits = &notifier->daemon->config.limits;
    sd_notifyf(false, "STOPPING=1\nSTATUS=Finishing the accepted calls\nEXTEND_TIMEOUT_USEC=%" PRId64,
               limits->shutdown_delay / MICROSECOND + limits->shutdown_grace / MICROSECOND +
                   TIME_TO_CLOSE / MICROSECOND);
    notifier->phase = STOPPING;
}

static const char *describe(const Notifier *notifier)
{
    const Daemon *daemon = notifier->daemon;
    if (notifier->phase == RELOADING)
        return "Reloading";
    if (!fleet_devices_up(&daemon->fleet))
        return "No device is up; see `computectl devices`";
    return notifier->phase == STARTING ? "Loading models and opening devices" : "Serving";
}

static void look(uv_check_t *handle)
{
    Notifier *notifier = handle->data;
    const Daemon *daemon = notifier->daemon;
    const Reloader *reloader = &daemon->reloader;
    if (daemon->is_leaving) {
        announce_stop(notifier);
        return;
    }
    if (notifier->phase == SERVING && reloader->started_round != notifier->reload_round) {
        sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now() / MICROSECOND);
        notifier->phase = RELOADING;
    }
    notifier->reload_round = reloader->started_round;

    /* A reload is over even if it failed, or has left no device up. */
    if ((notifier->phase == STARTING && daemon_is_ready(daemon)) ||
        (notifier->phase == RELOADING && reloader->draft_state == DRAFT_NONE && !reloader->loader)) {
        notifier->phase = SERVING;
        notifier->status = describe(notifier);
        sd_notifyf(false, "READY=1\nSTATUS=%s", notifier->status);
    }
    announce_status(notifier, describe(notifier));
}

static void feed_watchdog(void *context)
{
    Notifier *notifier = context;
    sd_notify(false, "WATCHDOG=1");
    alarm_set(notifier->watchdog, notifier->watchdog_interval);
}

Notifier *notifier_open(Daemon *daemon)
{
    if (!getenv("NOTIFY_SOCKET"))
        return NULL;
    Notifier *notifier = NEW_OWNED(Notifier);
    notifier->daemon = daemon;
    uv_check_init(&daemon->loop, &notifier->after_turn);
    notifier->after_turn.data = notifier;
    uv_check_start(&notifier->after_turn, look);

    uint64_t microseconds;
    if (sd_watchdog_enabled(false, &microseconds) > 0 && microseconds < INT64_MAX / MICROSECOND) {
        notifier->watchdog_interval = (int64_t)microseconds * MICROSECOND / 3;
        notifier->watchdog = alarm_create(&daemon->loop, feed_watchdog, notifier);
        alarm_set(notifier->watchdog, 0);
    }
    return notifier;
}

static void free_closed(uv_handle_t *handle)
{
    owned_free(handle->data);
}

void notifier_close(Notifier **notifier)
{
    if (!*notifier)
        return;
    announce_stop(*notifier);
    alarm_free((*notifier)->watchdog);
    uv_close((uv_handle_t *)&(*notifier)->after_turn, free_closed);
    *notifier = NULL;
}
