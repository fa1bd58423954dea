#include "daemon/fleet/station_runs.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"

#define TIMED_TURN (30 * MILLISECOND)

static Scheduler *scheduler_of(const Station *station)
{
    return &station->fleet->scheduler;
}

/* ---- Ending a turn ---- */

void station_release_run(Fleet *fleet, Run *run)
{
    scheduler_remove(&fleet->scheduler, &run->job, clock_now());
    if (run->warming)
        run->warming->warming.run = NULL;
    run->warming = NULL;
}

/* The owner may submit again from its callback, so the station must be in its new state already. */
void station_finish_run(Station *station, Status failure, const WorkerReply *reply)
{
    Run *run = station->run;
    station->run = NULL;
    station_release_run(station->fleet, run);
    if (run->stop_reason) {
        status_free(failure);
        failure = run->stop_reason;
    }
    run->done(run->owner, failure, failure ? NULL : reply);
}

/* It keeps its turn, or two runs could evict each other's weights for ever. And it stays with this device:
 * its plan has been loaded here, or else it may be one that ends workers. */
void station_requeue_run(Station *station)
{
    station->run->next_launch = 0;
    station->run->loads_in_turn = true;
    scheduler_pause(scheduler_of(station), station->index, clock_now());
    station->run = NULL;
}

static void turn_run_away(Station *station, const char *what, const char *reason)
{
    Run *run = station->run;
    run->was_turned_away = !run->stop_reason;
    station_finish_run(
        station,
        status_error(STATUS_UNAVAILABLE, "%s %s: %s", view_name(run->view, station->index), what, reason),
        NULL);
}

/* One that is not up takes only what no other device can. */
static bool take_next_run(Station *station)
{
    Scheduler *scheduler = scheduler_of(station);
    Job *job;
    while (!station_is_up(station) && (job = scheduler_peek(scheduler, station->index)) &&
           job->state == JOB_QUEUED && job->allowed != ONE_DEVICE(station->index))
        scheduler_disallow(scheduler, job, station->index);
    job = scheduler_next(scheduler, station->index, clock_now());
    station->run = job ? job->owner : NULL;
    if (job && station->run->tenant != station->last_tenant) {
        station->changed_tenant_at = station->last_tenant ? clock_now() : 0;
        station->last_tenant = station->run->tenant;
    }
    return job;
}

void station_empty_queue(Station *station)
{
    while (take_next_run(station))
        turn_run_away(station, "is down", station_why_not_up(station, station->run->view));
}

/* ---- Commands ---- */

static Status send_command(Station *station, const WorkerCommand *command, StationState state,
                           int64_t time_limit)
{
    worker_set_stop(&station->worker, false);
    worker_set_yield(&station->worker, false);
    Status failure = worker_send_command(station->worker.socket, command);
    /* If the worker has gone, its socket is about to say so, and that is dealt with in one place. */
    if (failure && status_code(failure) != STATUS_UNAVAILABLE)
        return failure;
    status_free(failure);
    station->state = state;
    alarm_set(station->alarm, time_limit);
    return OK;
}

/* Preparing weights is done once for a plan, and so counts as compiling. */
static Status send_load(Station *station, const Run *run)
{
    station->loading = resident_for(run);
    return send_command(station, &(WorkerCommand){.kind = COMMAND_LOAD, .plan = run->plan, .load = run->load},
                        STATION_LOADING, station->fleet->limits->max_compile_time);
}

static const Region *region_of(const Run *run)
{
    return run->plan ? run->command.region : run->copy.region;
}

/* A timed run's last repeat begins within its turn. */
static int64_t time_left(const Run *run, int64_t limit)
{
    int64_t total;
    return __builtin_add_overflow(limit, run->command.repeats ? TIMED_TURN : 0, &total)
               ? INT64_MAX
               : total - run->earlier_time - run->held_time;
}

static Status send_run(Station *station, Run *run)
{
    WorkerCommand command = {
        .kind = run->plan ? COMMAND_RUN : COMMAND_COPY,
        .plan = run->plan,
        .run = run->command,
        .copy = run->copy,
        .region_is_mapped = region_of(run)->id == station->mapped_region,
    };
    command.run.first = run->next_launch;
    command.run.priority = run->priority;
    command.run.time_limit = station->fleet->limits->max_run_time;
    command.run.turn_time = TIMED_TURN;
    if (run->plan)
        station->paused_runs &= ~(1u << run->priority);
    if (!run->next_launch) {
        run->sent_at = clock_now();
        run->held_time = 0;
    }
    return send_command(station, &command, STATION_RUNNING, time_left(run, command.run.time_limit));
}

/* The paused run of that priority, if the worker holds its memory. */
static Run *held_run(const Station *station, Priority priority)
{
    const Job *job = scheduler_of(station)->devices[station->index].classes[priority].paused;
    Run *run = job ? job->owner : NULL;
    return run && run->next_launch && station->paused_runs & 1u << priority ? run : NULL;
}

int64_t station_paused_memory(const Station *station, const Tenant *tenant)
{
    int64_t total = 0;
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++) {
        const Run *run = held_run(station, priority);
        total += run && run->tenant == tenant ? run->memory : 0;
    }
    return total;
}

/* Those of the worker's paused runs that have ended meanwhile, or are to start again. */
static unsigned abandoned_runs(const Station *station)
{
    unsigned abandoned = station->paused_runs;
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++)
        if (held_run(station, priority))
            abandoned &= ~(1u << priority);
    return abandoned;
}

static void send_frees(Station *station)
{
    WorkerCommand command = {
        .kind = COMMAND_FREE,
        .free = {station->to_free.items, station->to_free.count, abandoned_runs(station)}};
    station->paused_runs &= ~command.free.paused_runs;
    station->to_free.count = 0;
    log_failure(send_command(station, &command, STATION_DROPPING, STOP_TIME_LIMIT));
}

static void send_drop(Station *station)
{
    Residents *residents = &station->residents;
    WorkerCommand drop = {.kind = COMMAND_DROP, .plan = residents->to_drop.items[--residents->to_drop.count]};
    log_failure(send_command(station, &drop, STATION_DROPPING, STOP_TIME_LIMIT));
}

/* ---- Starting a turn ---- */

/* A busy device that holds the plan may well be free before this one has loaded it. So the run waits for that
 * one meanwhile, and goes to whichever is ready first. */
static bool load_ahead(Station *station)
{
    Run *run = station->run;
    DeviceSet warm = run->loads_in_turn || run->next_launch
                         ? 0
                         : fleet_devices_holding(station->fleet, run->plan) & run->job.allowed;
    Status unsent = warm ? send_load(station, run) : OK;
    if (!warm || unsent) {
        status_free(unsent);
        return false;
    }
    run->loads_in_turn = true;
    run->warming = station;
    station->warming.run = run;
    station->warming.tenant = run->tenant;
    station->warming.priority = run->priority;
    station->warming.started_at = clock_now();
    station->run = NULL;
    scheduler_retry(scheduler_of(station), &run->job, warm, clock_now());
    fleet_offer(station->fleet, warm);
    return true;
}

void station_preload(Station *station, const Run *run)
{
    Status unsent = send_load(station, run);
    if (!unsent) {
        station->warming.tenant = run->tenant;
        station->warming.priority = run->priority;
        station->warming.started_at = clock_now();
        station->warming.gives_way = true;
    }
    log_failure(unsent);
}

void station_end_warming(Station *station)
{
    Scheduler *scheduler = scheduler_of(station);
    int64_t now = clock_now();
    Run *run = station->warming.run;
    if (station->warming.tenant)
        scheduler_charge(scheduler, &station->warming.tenant->share, station->warming.priority,
                         station->index, now - station->warming.started_at);
    if (run && run->job.state == JOB_QUEUED && !run->lost_a_worker)
        scheduler_retry(scheduler, &run->job, run->job.allowed | ONE_DEVICE(station->index), now);
    if (run)
        run->warming = NULL;
    station->warming.run = NULL;
    station->warming.tenant = NULL;
    station->warming.gives_way = false;
}

static void restart_paused_runs(Station *station, const Tenant *tenant)
{
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++) {
        Run *run = held_run(station, priority);
        if (run && run->tenant == tenant)
            run->next_launch = 0;
    }
}

/* What was true when it was queued may be so no longer. Its tenant's other weights make way for it, and so do
 * its tenant's paused runs. */
static Status admit_run(Station *station, const Run *run)
{
    const Tenant *tenant = run->tenant;
    int64_t needed = run_memory(run);
    if (!run->plan)
        return OK;
    TRY(tenant_check_function(tenant, run->load.function));
    if (!tenant_has_room(tenant, station->index, needed))
        return tenant_refuse_memory(tenant, station->index, needed);
    if (!tenant->memory_limit)
        return OK;
    int64_t room = tenant->memory_limit - tenant->kept_bytes[station->index] - needed;
    if (station_paused_memory(station, tenant) > room)
        restart_paused_runs(station, tenant);
    residents_fit_tenant(&station->residents, tenant, &run->load.function,
                         room - station_paused_memory(station, tenant));
    return OK;
}

static void offer_to_batch(Station *station)
{
    Run *run = station->run;
    Run *batch = run->on_turn && !run->next_launch && !run->lost_a_worker
                     ? run->on_turn(run->owner, station->index)
                     : NULL;
    if (!batch)
        return;
    batch->job = run_job(batch, ONE_DEVICE(station->index));
    scheduler_replace(scheduler_of(station), station->index, &batch->job);
    station_release_run(station->fleet, run);
    station->run = batch;
}

static Status start_run(Station *station)
{
    Run *run = station->run;
    if (run->target && memcmp(run->target, &station->info.target, sizeof(Target)) != 0) {
        turn_run_away(station, "cannot run this plan", "its self-test or its settings have changed");
        return OK;
    }
    TRY(admit_run(station, run));
    if (station->residents.to_drop.count > 0 || abandoned_runs(station) & ~(1u << run->priority)) {
        station_requeue_run(station);
        return OK;
    }
    if (residents_hold_plan(&station->residents, run->plan))
        offer_to_batch(station);
    run = station->run;
    if (!run->plan || residents_hold_plan(&station->residents, run->plan))
        return send_run(station, run);
    return load_ahead(station) ? OK : send_load(station, run);
}

/* Its owner is told later, with `tell_dismissed`. */
static bool dismiss_if_unwanted(Station *station)
{
    Run *run = station->run;
    if (!run->check_awaited || !(run->dismissal = run->check_awaited(run->owner)))
        return false;
    station->run = NULL;
    station_release_run(station->fleet, run);
    return true;
}

static void tell_dismissed(Run *run)
{
    Status dismissal = run->dismissal;
    run->dismissal = OK;
    run->done(run->owner, dismissal, NULL);
}

/* Under overload several runs are dismissed for each that starts, and the device does not wait while their
 * owners are told. */
void station_advance(Station *station)
{
    STAILQ_HEAD(, Run) dismissed = STAILQ_HEAD_INITIALIZER(dismissed);
    if (station->state == STATION_LOADING && station->warming.gives_way &&
        scheduler_peek(scheduler_of(station), station->index))
        worker_set_yield(&station->worker, true);
    while (station->state == STATION_IDLE) {
        if (station->is_outdated) {
            station_retire_worker(station);
        } else if (station->to_free.count > 0 || abandoned_runs(station)) {
            send_frees(station);
        } else if (station->residents.to_drop.count > 0) {
            send_drop(station);
        } else if (take_next_run(station)) {
            Run *run = station->run;
            Status failure;
            if (dismiss_if_unwanted(station))
                STAILQ_INSERT_TAIL(&dismissed, run, next_dismissed);
            else if ((failure = start_run(station)))
                station_finish_run(station, failure, NULL);
        } else {
            if (station_try_to_vacate(station))
                station_retire_worker(station);
            break;
        }
    }
    for (Run *run; (run = STAILQ_FIRST(&dismissed));) {
        STAILQ_REMOVE_HEAD(&dismissed, next_dismissed);
        tell_dismissed(run);
    }
}

/* ---- Asked from outside ---- */

void station_stop_run(Station *station, Status reason)
{
    if (station->run->stop_reason) {
        status_free(reason);
        return;
    }
    station->run->stop_reason = reason;
    if (station->state != STATION_ENDING)
        worker_set_stop(&station->worker, true);
}

void station_hurry(Station *station)
{
    if (station->state != STATION_LOADING && station->state != STATION_RUNNING)
        return;
    if (station->run)
        station->run->has_overrun = true;
    worker_set_stop(&station->worker, true);
    alarm_set(station->alarm, STOP_TIME_LIMIT);
}

void station_drop_plan(Station *station, uint64_t plan)
{
    residents_drop(&station->residents, plan);
    if (station->state == STATION_LOADING && station->loading.id == plan)
        LIST_PUSH(&station->arena, station->residents.to_drop, plan);
}

void station_free_buffer(Station *station, int64_t id)
{
    if (station->state == STATION_DOWN)
        return;
    LIST_PUSH(&station->arena, station->to_free, id);
    if (station->state == STATION_IDLE)
        send_frees(station);
}

/* ---- Replies ---- */

static bool make_room(Station *station, Status failure)
{
    if (status_code(failure) != STATUS_RESOURCE_EXHAUSTED)
        return false;
    residents_drop_cold(&station->residents, station->run->plan);
    return station->residents.to_drop.count > 0 || station->to_free.count > 0;
}

static void requeue_or_finish(Station *station, bool goes_on, const WorkerReply *reply)
{
    if (goes_on && !station->run->stop_reason) {
        status_free(reply->status);
        station_requeue_run(station);
    } else {
        station_finish_run(station, reply->status, reply);
    }
}

void station_on_load_reply(Station *station, const WorkerReply *reply)
{
    bool is_dropped = false;
    FOR_EACH (plan, station->residents.to_drop)
        is_dropped |= *plan == station->loading.id;
    station->loading.is_unfinished = reply->paused_at;
    if (!reply->status && !is_dropped)
        residents_add(&station->residents, station->loading);
    station_end_warming(station);
    if (station->run)
        requeue_or_finish(station, !reply->status || make_room(station, reply->status), reply);
    else
        status_free(reply->status); /* the run meets it again, if it comes here */
}

void station_on_run_reply(Station *station, const WorkerReply *reply)
{
    Run *run = station->run;
    WorkerReply whole = *reply;
    whole.held_time = run->held_time += reply->held_time;
    residents_touch(&station->residents, run->plan);
    station->mapped_region = reply->status ? 0 : region_of(run)->id;
    if (!reply->status)
        station->lost_workers = 0;
    if (reply->paused_at)
        station->paused_runs |= 1u << run->priority;
    if (!reply->status && reply->paused_at && !run->stop_reason) {
        run->next_launch = reply->paused_at;
        scheduler_pause(scheduler_of(station), station->index, clock_now());
        station->run = NULL;
        return;
    }
    bool lost_its_place = run->next_launch && status_code(reply->status) == STATUS_ABORTED;
    requeue_or_finish(station, lost_its_place || make_room(station, reply->status), &whole);
}
