/* The life of a station's worker. */
#include "daemon/fleet/station.h"

#include <sched.h>
#include <string.h>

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

    station_empty_queue(station);
}

static void give_up_for_now(Station *station, Status reason)
{
    station->state = STATION_DOWN;
    int64_t wait = station->retry_wait ? 2 * station->retry_wait : FIRST_RETRY;
    station->retry_wait = wait < LONGEST_RETRY ? wait : LONGEST_RETRY;
    alarm_set(station->alarm, station->retry_wait);
    go_down(station, reason);
    fleet_note_settled(station->fleet);
}

static void start_worker(Station *station)
{
    station->worker_opened = station->is_outdated = false;
    Status failure = worker_start(&station->found, &station->worker);
    if (failure) {
        give_up_for_now(station, failure);
        return;
    }
    station->state = STATION_STARTING;
    station->watch = watch_start(station->fleet->loop, station->worker.socket, on_reply, station);
    alarm_set(station->alarm, station->fleet->limits->max_start_time);
}

bool station_try_to_vacate(Station *station)
{
    const Fleet *fleet = station->fleet;
    if (station->is_drained && !station->is_vacated)
        station->is_vacated =
            !scheduler_peek(&fleet->scheduler, station->index) && !reservations_need(fleet, station->index);
    return station->is_vacated;
}

/* A drained one still needs a worker for the runs that it has accepted. */
static void start_worker_after(Station *station, int64_t wait)
{
    station->state = STATION_DOWN;
    if (station_try_to_vacate(station)) {
        alarm_clear(station->alarm);
        fleet_note_settled(station->fleet);
    } else if (wait > 0) {
        alarm_set(station->alarm, wait);
    } else {
        start_worker(station);
    }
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
    fleet_note_settled(station->fleet);
}

/* A start that hung is not tried again at once, since requests and readiness may be waiting for it. */
static void on_failed_start(Station *station, Status reason)
{
    if (++station->failed_starts >= MAX_FAILED_STARTS || status_code(reason) == STATUS_DEADLINE_EXCEEDED) {
        give_up_for_now(station, status_context(reason, "its worker does not start"));
        return;
    }
    log_failure(status_context(reason, "the worker of %s did not start", station->name));
    start_worker_after(station, 0);
}

/* ---- Ending ---- */

/* A run never writes its inputs, so it can be tried again. If that kills a worker too, it is the cause. */
static void settle_lost_run(Station *station, const char *ending)
{
    Run *run = station->run;
    bool is_guilty = !run->is_batch && (run->lost_a_worker || run->has_overrun);
    run->lost_a_worker = true;
    if (!is_guilty && !run->is_batch && !run->stop_reason) {
        station_requeue_run(station);
        return;
    }
    Status failure = status_error(STATUS_INTERNAL,
                                  run->has_overrun ? "the request would not stop on %s, whose worker %s"
                                                   : "the request ended two workers of %s; the second %s",
                                  view_name(run->view, station->index), ending);
    if (is_guilty && run->plan)
        tenant_note_crash(run->tenant, run->load.function, status_message(failure));
    station_finish_run(station, failure, NULL);
}

/* The two workers that one bad request costs are replaced at once, and later ones more and more slowly. */
static int64_t restart_wait(int lost_workers)
{
    enum { FREE_LOSSES = 2, MOST_DOUBLINGS = 6 };
    int doublings = lost_workers - FREE_LOSSES - 1;
    return doublings < 0 ? 0
                         : (50 * MILLISECOND) << (doublings < MOST_DOUBLINGS ? doublings : MOST_DOUBLINGS);
}

static void on_worker_lost(Station *station, Status ending)
{
    bool was_retired = status_code(ending) == STATUS_CANCELLED;
    if (!was_retired)
        log_warning("the worker of %s %s; starting another", station->name, status_message(ending));
    station->lost_workers += !was_retired;
    if (station->run)
        settle_lost_run(station, status_message(ending));
    status_free(ending);
    start_worker_after(station, restart_wait(station->lost_workers));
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
    station->residents.plans.count = station->residents.to_drop.count = station->to_free.count = 0;
    kept_note_loss(&station->fleet->kept, station);
    station_end_warming(station);
    station->mapped_region = 0;
    station->paused_runs = 0;
    station->memory_used = 0;
    process_kill(&station->worker.process);
    watch_end(&station->watch);
    station->watch =
        watch_start(station->fleet->loop, station->worker.process.pidfd, on_worker_exit, station);
    alarm_set(station->alarm, station->fleet->limits->max_start_time);
}

void station_retire_worker(Station *station)
{
    log_info("%s %s", station->name,
             station->is_outdated ? "has new settings, and gets a new worker" : "is drained");
    station->lost_workers = 0;
    end_worker(station, status_error(STATUS_CANCELLED, "was retired"));
}

/* It comes up again if the worker ever does end. */
static void on_worker_stuck(Station *station)
{
    if (station->run)
        station_requeue_run(station);
    go_down(station, status_error(STATUS_UNAVAILABLE, "its worker is stuck in the driver"));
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
    else if (answered == STATION_LOADING)
        station_on_load_reply(station, reply);
    else if (station->run)
        station_on_run_reply(station, reply);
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

static void on_overrun(Station *station)
{
    const Limits *limits = station->fleet->limits;
    station_stop_run(station,
                     station->state == STATION_LOADING
                         ? overran("preparing the weights", "max_compile_time", limits->max_compile_time)
                         : overran("the run", "max_run_time", limits->max_run_time));
    station_hurry(station);
}

static void on_alarm(void *context)
{
    Station *station = context;
    if (station->state == STATION_DOWN)
        start_worker_after(station, 0);
    else if (station->state == STATION_ENDING)
        on_worker_stuck(station);
    else if (station->state == STATION_STARTING)
        end_worker(station,
                   overran("opening the device", "max_start_time", station->fleet->limits->max_start_time));
    else if (!station->run || station->run->has_overrun)
        end_worker(station, status_error(STATUS_INTERNAL, "did not answer"));
    else
        on_overrun(station);
}

/* ---- Asked from outside ---- */

bool station_is_up(const Station *station)
{
    return !station->down_reason && !station->is_drained;
}

bool station_shares_core(const Station *station)
{
    int core = sched_getcpu();
    for (int i = 0; !target_is_gpu(&station->info.target) && i < station->info.unit_count; i++)
        if (station->info.units[i] == core)
            return true;
    return false;
}

bool station_is_draining(const Station *station)
{
    return station->is_drained && !station->is_vacated && !station->down_reason;
}

const char *station_why_not_up(const Station *station, const DeviceView *view)
{
    if (station->is_drained)
        return station->is_removed ? "it was removed from the configuration" : "an admin has drained it";
    if (!station->down_reason)
        return NULL;
    return view->shows_faults ? status_message(station->down_reason)
                              : "it is out of order, and an admin can see why";
}

void station_drain(Station *station)
{
    station->is_drained = true;
    if (station->state == STATION_DOWN)
        station_try_to_vacate(station);
    station_advance(station);
}

void station_resume(Station *station)
{
    station->is_drained = station->is_vacated = false;
    if (station->state == STATION_DOWN && !station->is_missing)
        start_worker(station);
}

/* Of one piece of hardware, as `fleet_check_devices` has made sure. */
static bool has_same_settings(const DeviceInfo *a, const DeviceInfo *b)
{
    return memcmp(&a->target, &b->target, sizeof a->target) == 0 && a->memory == b->memory &&
           a->preallocate == b->preallocate && a->exclusive == b->exclusive &&
           memcmp(a->units, b->units, sizeof a->units) == 0;
}

void station_reconfigure(Station *station, const FoundDevice *device)
{
    if (device->missing || (!station->is_missing && has_same_settings(&station->found, &device->info)))
        return;
    station->found = device->info;
    station->limits = (DeviceLimits){0};
    station->is_missing = false;
    station->is_outdated = true;
    if (station->state == STATION_DOWN)
        start_worker_after(station, 0);
    station_advance(station);
}

void station_open(Station *station, const FoundDevice *device)
{
    station->name = arena_format(&station->arena, "%s", device->name);
    station->residents.arena = &station->arena;
    station->info = station->found = device->info;
    station->is_missing = device->missing;
    station->alarm = alarm_create(station->fleet->loop, on_alarm, station);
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
