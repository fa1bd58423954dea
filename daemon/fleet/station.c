#include "daemon/fleet/station.h"

#include "common/clock.h"
#include "common/log.h"

enum { MAX_FAILED_STARTS = 3 };

#define START_TIME_LIMIT (60 * SECOND)
#define STOP_TIME_LIMIT (5 * SECOND) /* for a worker to notice that it should stop */
#define RETRY_WHILE_DOWN (10 * SECOND)

static void on_reply(void *context);

static int find_plan(const PlanIds *plans, uint64_t plan)
{
    for (int i = 0; i < plans->count; i++)
        if (plans->items[i] == plan)
            return i;
    return -1;
}

/* ---- Runs ---- */

/* The owner may submit again from its callback, so the station must be in its new state already. */
static void finish_run(Station *station, Status failure, const WorkerReply *reply)
{
    Run *run = station->run;
    station->run = NULL;
    scheduler_remove(station->scheduler, &run->job, clock_now());
    if (run->stop_reason) {
        status_free(failure);
        failure = run->stop_reason;
    }
    run->done(run->owner, failure, failure ? NULL : reply);
}

static void requeue_run(Station *station)
{
    scheduler_retry(station->scheduler, &station->run->job, clock_now());
    station->run = NULL;
}

static bool take_next_run(Station *station)
{
    Job *job = scheduler_next(station->scheduler, station->index, clock_now());
    station->run = job ? job->owner : NULL;
    return job;
}

static Status send_command(Station *station, const WorkerCommand *command, StationState state,
                           int64_t time_limit)
{
    worker_set_stop(&station->worker, false);
    Status failure = worker_send_command(station->worker.socket, command);
    /* If the worker has gone, its socket is about to say so, and that is dealt with in one place. */
    if (failure && status_code(failure) != STATUS_UNAVAILABLE)
        return failure;
    status_free(failure);
    station->state = state;
    alarm_set(station->alarm, time_limit);
    return OK;
}

static int64_t time_for_repeats(int64_t each, int repeats)
{
    int64_t total;
    return __builtin_mul_overflow(each, repeats ? repeats : 1, &total) ? INT64_MAX : total;
}

static const Region *region_of(const Run *run)
{
    return run->plan ? run->command.region : run->copy.region;
}

static Status send_for_run(Station *station)
{
    Run *run = station->run;
    const Limits *limits = station->limits;
    /* Preparing weights is done once for a plan, and so counts as compiling. */
    if (run->plan && find_plan(&station->loaded, run->plan) < 0)
        return send_command(station,
                            &(WorkerCommand){.kind = COMMAND_LOAD, .plan = run->plan, .load = run->load},
                            STATION_LOADING, limits->max_compile_time);
    WorkerCommand command = {
        .kind = run->plan ? COMMAND_RUN : COMMAND_COPY,
        .plan = run->plan,
        .run = run->command,
        .copy = run->copy,
        .region_is_mapped = region_of(run)->id == station->mapped_region,
    };
    command.run.time_limit = limits->max_run_time;
    run->sent_at = clock_now();
    return send_command(station, &command, STATION_RUNNING,
                        time_for_repeats(limits->max_run_time, run->command.repeats));
}

static void send_frees(Station *station)
{
    WorkerCommand command = {.kind = COMMAND_FREE, .free = {station->to_free.items, station->to_free.count}};
    station->to_free.count = 0;
    log_failure(send_command(station, &command, STATION_DROPPING, STOP_TIME_LIMIT));
}

void station_advance(Station *station)
{
    while (station->state == STATION_IDLE) {
        if (station->to_free.count > 0) {
            send_frees(station);
        } else if (station->to_drop.count > 0) {
            WorkerCommand drop = {.kind = COMMAND_DROP,
                                  .plan = station->to_drop.items[--station->to_drop.count]};
            log_failure(send_command(station, &drop, STATION_DROPPING, STOP_TIME_LIMIT));
        } else if (take_next_run(station)) {
            Status failure = send_for_run(station);
            if (failure)
                finish_run(station, failure, NULL);
        } else {
            return;
        }
    }
}

void station_stop_run(Station *station, Status reason)
{
    if (station->run->stop_reason) {
        status_free(reason);
        return;
    }
    station->run->stop_reason = reason;
    worker_set_stop(&station->worker, true);
    alarm_set(station->alarm, STOP_TIME_LIMIT);
}

void station_drop_plan(Station *station, uint64_t plan)
{
    int place = find_plan(&station->loaded, plan);
    if (place < 0)
        return;
    station->loaded.items[place] = station->loaded.items[--station->loaded.count];
    LIST_PUSH(&station->arena, station->to_drop, plan);
}

void station_free_buffer(Station *station, int64_t id)
{
    LIST_PUSH(&station->arena, station->to_free, id);
    if (station->state == STATION_IDLE)
        send_frees(station);
}

/* Other plans' weights are only a cache, so they go before a run is refused for want of memory. */
static bool make_room(Station *station)
{
    Run *run = station->run;
    if (run->made_room)
        return station->to_free.count > 0;
    run->made_room = true;
    for (int i = station->loaded.count - 1; i >= 0; i--)
        if (station->loaded.items[i] != run->plan)
            station_drop_plan(station, station->loaded.items[i]);
    return station->to_drop.count > 0 || station->to_free.count > 0;
}

static void on_run_reply(Station *station, bool was_loading, const WorkerReply *reply)
{
    Run *run = station->run;
    if (was_loading && !reply->status)
        LIST_PUSH(&station->arena, station->loaded, run->plan);
    if (!was_loading)
        station->mapped_region = reply->status ? 0 : region_of(run)->id;
    bool goes_on = reply->status
                       ? status_code(reply->status) == STATUS_RESOURCE_EXHAUSTED && make_room(station)
                       : was_loading;
    if (goes_on && !run->stop_reason) {
        status_free(reply->status);
        requeue_run(station);
    } else {
        finish_run(station, reply->status, reply);
    }
}

/* ---- The worker's life ---- */

static void go_down(Station *station, Status reason)
{
    if (!station->down_reason)
        log_error("%s is down: %s", station->name, status_message(reason));
    status_free(station->down_reason);
    station->down_reason = reason;
    station->state = STATION_DOWN;
    scheduler_set_up(station->scheduler, station->index, false);
    while (take_next_run(station))
        finish_run(station,
                   status_error(STATUS_UNAVAILABLE, "%s is down: %s", station->name, status_message(reason)),
                   NULL);
}

static void give_up_for_now(Station *station, Status reason)
{
    go_down(station, reason);
    alarm_set(station->alarm, RETRY_WHILE_DOWN);
}

static void start_worker(Station *station)
{
    Status failure = worker_start(&station->info, &station->worker);
    if (failure) {
        give_up_for_now(station, failure);
        return;
    }
    station->state = STATION_STARTING;
    station->replies = watch_start(station->loop, station->worker.socket, on_reply, station);
    alarm_set(station->alarm, START_TIME_LIMIT);
}

/* Returns how it ended, which is never OK. */
static Status end_worker(Station *station)
{
    watch_end(&station->replies);
    station->loaded.count = station->to_drop.count = station->to_free.count = 0;
    station->mapped_region = 0;
    station->memory_used = 0;
    Status ending = worker_end(&station->worker);
    return ending ? ending : status_error(STATUS_INTERNAL, "exited");
}

static void on_failed_start(Station *station, Status reason)
{
    if (++station->failed_starts >= MAX_FAILED_STARTS) {
        give_up_for_now(station, status_context(reason, "its worker does not start"));
        return;
    }
    log_failure(status_context(reason, "the worker of %s did not start", station->name));
    start_worker(station);
}

/* A run never writes its inputs, so it can be tried again. If that kills a worker too, it is the cause. */
static void on_worker_lost(Station *station)
{
    Status ending = end_worker(station);
    if (station->state == STATION_STARTING) {
        on_failed_start(station, ending);
        return;
    }
    log_warning("the worker of %s %s; starting another", station->name, status_message(ending));
    station->restarts++;
    station->state = STATION_STARTING;
    Run *run = station->run;
    if (run && !run->stop_reason && !run->lost_a_worker) {
        run->lost_a_worker = true;
        requeue_run(station);
    } else if (run) {
        finish_run(station,
                   status_error(STATUS_INTERNAL, "the request ended two workers of %s; the second %s",
                                station->name, status_message(ending)),
                   NULL);
    }
    status_free(ending);
    start_worker(station);
}

static void on_greeting(Station *station, Status failure)
{
    if (failure) {
        status_free(end_worker(station));
        on_failed_start(station, failure);
        return;
    }
    log_info("%s is ready: %s, worker %d", station->name, station->info.description,
             (int)station->worker.process.pid);
    status_free(station->down_reason);
    station->down_reason = OK;
    station->has_opened = true;
    station->failed_starts = 0;
    scheduler_set_up(station->scheduler, station->index, true);
}

static void on_reply(void *context)
{
    Station *station = context;
    Arena arena = {0};
    WorkerReply reply;
    Status broken = worker_receive_reply(&arena, station->worker.socket, &reply);
    alarm_clear(station->alarm);
    if (broken) {
        status_free(broken);
        on_worker_lost(station);
    } else {
        StationState answered = station->state;
        station->state = STATION_IDLE;
        station->memory_used = reply.memory_used;
        if (answered == STATION_STARTING)
            on_greeting(station, reply.status);
        else if (station->run)
            on_run_reply(station, answered == STATION_LOADING, &reply);
        else
            log_failure(reply.status);
    }
    arena_free(&arena);
    station_advance(station);
}

static void on_alarm(void *context)
{
    Station *station = context;
    if (station->state == STATION_DOWN) {
        start_worker(station);
    } else if (!station->run || station->run->stop_reason) {
        log_warning("the worker of %s does not answer", station->name);
        on_worker_lost(station);
    } else if (station->state == STATION_LOADING) {
        station_stop_run(station,
                         status_error(STATUS_DEADLINE_EXCEEDED,
                                      "preparing the weights took longer than limits.max_compile_time"));
    } else {
        station_stop_run(station, status_error(STATUS_DEADLINE_EXCEEDED,
                                               "the run took longer than limits.max_run_time (%g s)",
                                               (double)station->limits->max_run_time / SECOND));
    }
}

void station_open(Station *station, const DeviceSpec *spec)
{
    station->name = arena_format(&station->arena, "%s", spec->name);
    station->backend = arena_format(&station->arena, "%s", spec->backend);
    station->alarm = alarm_create(station->loop, on_alarm, station);
    DeviceInfos found;
    Status missing = backend_discover(&station->arena, spec, &found);
    if (!missing)
        station->info = found.items[0];
    if (missing)
        go_down(station, missing);
    else
        start_worker(station);
}

void station_close(Station *station)
{
    if (station->replies)
        status_free(end_worker(station));
    alarm_free(station->alarm);
    status_free(station->down_reason);
    arena_free(&station->arena);
}
