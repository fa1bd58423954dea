/* The life of a station's worker. */
#include "daemon/fleet/station.h"

#include "common/clock.h"
#include "common/log.h"
#include "daemon/fleet/station_runs.h"

enum { MAX_FAILED_STARTS = 3 };

/* Each try of a card costs a context and a self-test, so the waits between them double. */
#define FIRST_RETRY (10 * SECOND)
#define LONGEST_RETRY (300 * SECOND)

static void on_reply(void *context);

/* ---- Starting ---- */

static void go_down(Station *station, Status reason)
{
    if (!station->down_reason)
        log_error("%s is down: %s", station->name, status_message(reason));
    status_free(station->down_reason);
    station->down_reason = reason;
    scheduler_set_up(station->scheduler, station->index, false);
    station_empty_queue(station);
}

static void give_up_for_now(Station *station, Status reason)
{
    station->state = STATION_DOWN;
    int64_t wait = station->retry_wait ? 2 * station->retry_wait : FIRST_RETRY;
    station->retry_wait = wait < LONGEST_RETRY ? wait : LONGEST_RETRY;
    alarm_set(station->alarm, station->retry_wait);
    go_down(station, reason);
}

static void start_worker(Station *station)
{
    station->worker_opened = false;
    Status failure = worker_start(&station->found, &station->worker);
    if (failure) {
        give_up_for_now(station, failure);
        return;
    }
    station->state = STATION_STARTING;
    station->watch = watch_start(station->loop, station->worker.socket, on_reply, station);
    alarm_set(station->alarm, station->limits->max_start_time);
}

static void on_opened(Station *station, const DeviceInfo *info)
{
    station->info = *info;
    log_info("%s is ready: %s, worker %d", station->name, info->description,
             (int)station->worker.process.pid);
    status_free(station->down_reason);
    station->down_reason = OK;
    station->has_opened = station->worker_opened = true;
    station->failed_starts = 0;
    station->retry_wait = 0;
    scheduler_set_up(station->scheduler, station->index, true);
}

/* A start that hung is not tried again at once, since requests and readiness may be waiting for it. */
static void on_failed_start(Station *station, Status reason)
{
    if (++station->failed_starts >= MAX_FAILED_STARTS || status_code(reason) == STATUS_DEADLINE_EXCEEDED) {
        give_up_for_now(station, status_context(reason, "its worker does not start"));
        return;
    }
    log_failure(status_context(reason, "the worker of %s did not start", station->name));
    start_worker(station);
}

/* ---- Ending ---- */

/* A run never writes its inputs, so it can be tried again. If that kills a worker too, it is the cause. */
static void on_worker_lost(Station *station, Status ending)
{
    log_warning("the worker of %s %s; starting another", station->name, status_message(ending));
    Run *run = station->run;
    if (run && !run->stop_reason && !run->lost_a_worker) {
        run->lost_a_worker = true;
        station_requeue_run(station);
    } else if (run) {
        station_finish_run(station,
                           status_error(STATUS_INTERNAL, "the request ended two workers of %s; the second %s",
                                        station->name, status_message(ending)),
                           NULL);
    }
    status_free(ending);
    start_worker(station);
}

static void on_worker_exit(void *context)
{
    Station *station = context;
    watch_end(&station->watch);
    Status ending = worker_end(&station->worker);
    if (station->end_cause) {
        status_free(ending);
        ending = station->end_cause;
        station->end_cause = OK;
    } else if (!ending) {
        ending = status_error(STATUS_INTERNAL, "exited");
    }
    (station->worker_opened ? on_worker_lost : on_failed_start)(station, ending);
}

/* A driver can take seconds to let go of a card, or for ever, so the loop does not wait. The next worker
 * does, as it may need all of the card's memory. Consumes `cause`, which is OK if only the exit status can
 * tell. */
static void end_worker(Station *station, Status cause)
{
    station->state = STATION_ENDING;
    station->end_cause = cause;
    station->restarts += station->worker_opened;
    station->loaded.count = station->to_drop.count = station->to_free.count = 0;
    station->mapped_region = 0;
    station->memory_used = 0;
    process_kill(&station->worker.process);
    watch_end(&station->watch);
    station->watch = watch_start(station->loop, station->worker.process.pidfd, on_worker_exit, station);
    alarm_set(station->alarm, station->limits->max_start_time);
}

/* It comes up again if the worker ever does end. */
static void on_worker_stuck(Station *station)
{
    if (station->run)
        station_requeue_run(station);
    go_down(station, status_error(STATUS_UNAVAILABLE, "its worker, process %d, is stuck in the driver",
                                  (int)station->worker.process.pid));
}

/* ---- Events ---- */

static void handle_reply(Station *station, const WorkerReply *reply)
{
    StationState answered = station->state;
    station->state = STATION_IDLE;
    station->memory_used = reply->memory_used;
    if (answered == STATION_STARTING && reply->status)
        end_worker(station, reply->status);
    else if (answered == STATION_STARTING)
        on_opened(station, reply->device);
    else if (status_code(reply->status) == STATUS_DATA_LOSS)
        end_worker(station, status_context(reply->status, "lost its device"));
    else if (station->run)
        station_on_run_reply(station, answered == STATION_LOADING, reply);
    else
        log_failure(reply->status);
}

static void on_reply(void *context)
{
    Station *station = context;
    Arena arena = {0};
    WorkerReply reply;
    Status broken = worker_receive_reply(&arena, station->worker.socket, &reply);
    alarm_clear(station->alarm);
    if (broken)
        end_worker(station, OK);
    else
        handle_reply(station, &reply);
    status_free(broken);
    arena_free(&arena);
    station_advance(station);
}

static Status overran(const char *what, const char *setting, int64_t limit)
{
    return status_error(STATUS_DEADLINE_EXCEEDED, "%s took longer than limits.%s (%g s)", what, setting,
                        (double)limit / SECOND);
}

static void on_alarm(void *context)
{
    Station *station = context;
    const Limits *limits = station->limits;
    if (station->state == STATION_DOWN)
        start_worker(station);
    else if (station->state == STATION_ENDING)
        on_worker_stuck(station);
    else if (station->state == STATION_STARTING)
        end_worker(station, overran("opening the device", "max_start_time", limits->max_start_time));
    else if (!station->run || station->run->stop_reason)
        end_worker(station, status_error(STATUS_INTERNAL, "does not answer"));
    else if (station->state == STATION_LOADING)
        station_stop_run(station,
                         overran("preparing the weights", "max_compile_time", limits->max_compile_time));
    else
        station_stop_run(station, overran("the run", "max_run_time", limits->max_run_time));
}

void station_open(Station *station, const FoundDevice *device)
{
    station->name = arena_format(&station->arena, "%s", device->name);
    station->info = station->found = device->info;
    station->alarm = alarm_create(station->loop, on_alarm, station);
    if (device->missing)
        go_down(station, status_error(STATUS_UNAVAILABLE, "%s", device->missing));
    else
        start_worker(station);
}

void station_close(Station *station)
{
    if (station->watch) {
        watch_end(&station->watch);
        process_kill(&station->worker.process);
        if (process_ends_by(&station->worker.process, clock_now() + STOP_TIME_LIMIT))
            status_free(worker_end(&station->worker));
    }
    alarm_free(station->alarm);
    status_free(station->end_cause);
    status_free(station->down_reason);
    arena_free(&station->arena);
}
