#include "daemon/fleet/station_runs.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"

static int find_plan(const PlanIds *plans, uint64_t plan)
{
    for (int i = 0; i < plans->count; i++)
        if (plans->items[i] == plan)
            return i;
    return -1;
}

/* The others keep their order. */
static bool remove_plan(PlanIds *plans, uint64_t plan)
{
    int place = find_plan(plans, plan);
    if (place < 0)
        return false;
    memmove(&plans->items[place], &plans->items[place + 1], (size_t)(--plans->count - place) * sizeof plan);
    return true;
}

/* The owner may submit again from its callback, so the station must be in its new state already. */
void station_finish_run(Station *station, Status failure, const WorkerReply *reply)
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

void station_requeue_run(Station *station)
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

static void turn_run_away(Station *station, Status reason)
{
    station->run->was_turned_away = !station->run->stop_reason;
    station_finish_run(station, reason, NULL);
}

void station_empty_queue(Station *station)
{
    while (take_next_run(station))
        turn_run_away(station, status_error(STATUS_UNAVAILABLE, "%s is down: %s", station->name,
                                            status_message(station->down_reason)));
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

static void start_run(Station *station)
{
    const Target *planned_for = station->run->target;
    if (planned_for && memcmp(planned_for, &station->info.target, sizeof(Target)) != 0) {
        turn_run_away(station, status_error(STATUS_UNAVAILABLE, "the self-test of %s changed what it can run",
                                            station->name));
        return;
    }
    Status failure = send_for_run(station);
    if (failure)
        station_finish_run(station, failure, NULL);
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
            start_run(station);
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
    if (station->state == STATION_ENDING)
        return;
    worker_set_stop(&station->worker, true);
    alarm_set(station->alarm, STOP_TIME_LIMIT);
}

void station_drop_plan(Station *station, uint64_t plan)
{
    if (remove_plan(&station->loaded, plan))
        LIST_PUSH(&station->arena, station->to_drop, plan);
}

void station_free_buffer(Station *station, int64_t id)
{
    LIST_PUSH(&station->arena, station->to_free, id);
    if (station->state == STATION_IDLE)
        send_frees(station);
}

/* Other plans' weights are only a cache, so they go before a run is refused for want of memory. The colder
 * half goes each time, which spares the hot ones and takes few tries. The run's own plan, if loaded, is the
 * last. */
static bool make_room(Station *station)
{
    int others = station->loaded.count - (find_plan(&station->loaded, station->run->plan) >= 0);
    for (int left = (others + 1) / 2; left > 0; left--)
        station_drop_plan(station, station->loaded.items[0]);
    return station->to_drop.count > 0 || station->to_free.count > 0;
}

void station_on_run_reply(Station *station, bool was_loading, const WorkerReply *reply)
{
    Run *run = station->run;
    if (was_loading ? !reply->status : remove_plan(&station->loaded, run->plan))
        LIST_PUSH(&station->arena, station->loaded, run->plan);
    if (!was_loading)
        station->mapped_region = reply->status ? 0 : region_of(run)->id;
    bool goes_on = reply->status
                       ? status_code(reply->status) == STATUS_RESOURCE_EXHAUSTED && make_room(station)
                       : was_loading;
    if (goes_on && !run->stop_reason) {
        status_free(reply->status);
        station_requeue_run(station);
    } else {
        station_finish_run(station, reply->status, reply);
    }
}
