#include "daemon/fleet/fleet.h"

#include <malloc.h>
#include <string.h>

#include "common/clock.h"
#include "common/spares.h"
#include "daemon/fleet/station_runs.h"

#define TIDY_AFTER (10 * SECOND)

static void tidy(void *context)
{
    Fleet *fleet = context;
    region_pool_trim(&fleet->regions);
    spares_trim();
    malloc_trim(0);
}

void fleet_give_back(Fleet *fleet, Region *region)
{
    region_give_back(&fleet->regions, region);
    alarm_set(fleet->tidier, TIDY_AFTER);
}

/* ---- Devices ---- */

static Station *find_station(const Fleet *fleet, const char *name)
{
    for (int i = 0; i < fleet->count; i++)
        if (strcmp(fleet->stations[i]->name, name) == 0)
            return fleet->stations[i];
    return NULL;
}

static bool is_same_hardware(const DeviceInfo *a, const DeviceInfo *b)
{
    if (a->uuid[0] || b->uuid[0])
        return strcmp(a->uuid, b->uuid) == 0;
    return a->unit_count == b->unit_count &&
           memcmp(a->units, b->units, (size_t)a->unit_count * sizeof *a->units) == 0;
}

Status fleet_check_devices(const Fleet *fleet, Inventory devices)
{
    int count = fleet->count;
    FOR_EACH (device, devices) {
        const Station *station = find_station(fleet, device->name);
        count += !station;
        if (station && !station->is_missing &&
            (device->missing || !is_same_hardware(&station->found, &device->info)))
            return status_error(STATUS_FAILED_PRECONDITION,
                                "`devices` gives the name %s to other hardware, which takes a restart",
                                device->name);
    }
    if (count > MAX_DEVICES)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "with those removed there would be over %d devices, which takes a restart",
                            MAX_DEVICES);
    return OK;
}

void fleet_set_devices(Fleet *fleet, Inventory devices)
{
    DeviceSet listed = 0;
    FOR_EACH (device, devices) {
        Station *station = find_station(fleet, device->name);
        if (station) {
            station_reconfigure(station, device);
        } else {
            station = fleet->stations[fleet->count] = NEW(&fleet->arena, Station);
            station->fleet = fleet;
            station->index = fleet->count++;
            station_open(station, device);
        }
        listed |= ONE_DEVICE(station->index);
    }
    for (int i = 0; i < fleet->count; i++) {
        Station *station = fleet->stations[i];
        bool was_removed = station->is_removed;
        station->is_removed = !(listed & ONE_DEVICE(i));
        if (station->is_removed != was_removed)
            (was_removed ? station_resume : station_drain)(station);
    }
}

void fleet_open(Fleet *fleet, uv_loop_t *loop, const Limits *limits, Inventory devices)
{
    *fleet = (Fleet){.loop = loop,
                     .limits = limits,
                     .regions.limit = limits->max_buffered,
                     .tidier = alarm_create(loop, tidy, fleet)};
    kept_open(&fleet->kept, loop, limits);
    reservations_open(fleet);
    fleet_set_devices(fleet, devices);
    fleet->first_count = fleet->count;
}

void fleet_close(Fleet *fleet)
{
    kept_close(&fleet->kept);
    reservations_close(fleet);
    for (int i = 0; i < fleet->count; i++)
        station_close(fleet->stations[i]);
    region_pool_trim(&fleet->regions);
    alarm_free(fleet->tidier);
    arena_free(&fleet->arena);
}

DeviceSet fleet_devices_up(const Fleet *fleet)
{
    DeviceSet up = 0;
    for (int i = 0; i < fleet->count; i++)
        up |= station_is_up(fleet->stations[i]) ? ONE_DEVICE(i) : 0;
    return up;
}

DeviceSet fleet_devices_draining(const Fleet *fleet)
{
    DeviceSet draining = 0;
    for (int i = 0; i < fleet->count; i++)
        draining |= station_is_draining(fleet->stations[i]) ? ONE_DEVICE(i) : 0;
    return draining;
}

DeviceSet fleet_devices_holding(const Fleet *fleet, uint64_t plan)
{
    DeviceSet holding = 0;
    FOR_EACH_DEVICE (device, fleet_devices_up(fleet))
        holding |= residents_hold_plan(&fleet->stations[device]->residents, plan) ? ONE_DEVICE(device) : 0;
    return holding;
}

bool fleet_is_ready(const Fleet *fleet)
{
    for (int i = 0; i < fleet->first_count; i++)
        if (!fleet->stations[i]->has_opened && station_is_up(fleet->stations[i]))
            return false;
    return fleet_devices_up(fleet);
}

void fleet_note_settled(const Fleet *fleet)
{
    if (fleet->on_settled)
        fleet->on_settled(fleet->settled_context);
}

void fleet_hurry(Fleet *fleet)
{
    for (int i = 0; i < fleet->count; i++)
        station_hurry(fleet->stations[i]);
}

/* ---- Runs ---- */

/* Every device that could take an urgent run yields, and the first to reach a kernel's end gets it. */
void fleet_offer(Fleet *fleet, DeviceSet devices)
{
    FOR_EACH_DEVICE (device, devices)
        station_advance(fleet->stations[device]);
    FOR_EACH_DEVICE (device, devices)
        if (fleet->stations[device]->state == STATION_RUNNING &&
            scheduler_should_yield(&fleet->scheduler, device))
            worker_set_yield(&fleet->stations[device]->worker, true);
}

static Status keep_within_quota(const Run *run, DeviceSet *devices)
{
    int first = __builtin_ctzll(*devices);
    FOR_EACH_DEVICE (device, *devices)
        if (!tenant_has_room(run->tenant, device, run_memory(run)))
            *devices &= ~ONE_DEVICE(device);
    return *devices ? OK : tenant_refuse_memory(run->tenant, first, run_memory(run));
}

static void turn_away_unseen(Run *run)
{
    run->was_turned_away = true;
    run->done(run->owner, status_error(STATUS_NOT_FOUND, "no device that it was waiting for exists any more"),
              NULL);
}

Status fleet_submit(Fleet *fleet, Run *run, DeviceSet allowed)
{
    allowed &= run->view->set;
    if (!allowed) {
        turn_away_unseen(run);
        return OK;
    }
    DeviceSet up = allowed & fleet_devices_up(fleet);
    if (!up && run->has_moved)
        up = allowed & fleet_devices_draining(fleet);
    if (!up) {
        int device = run->job.device = __builtin_ctzll(allowed);
        run->was_turned_away = true;
        run->done(run->owner,
                  status_error(STATUS_UNAVAILABLE, "%s is down: %s", view_name(run->view, device),
                               station_why_not_up(fleet->stations[device], run->view)),
                  NULL);
        return OK;
    }
    if (run->plan) {
        TRY(tenant_check_function(run->tenant, run->load.function));
        TRY(keep_within_quota(run, &up));
    }
    DeviceSet warm = up & (up - 1) ? fleet_devices_holding(fleet, run->plan) & up : 0;
    run->job = run_job(run, up);
    scheduler_submit(&fleet->scheduler, &run->job);
    FOR_EACH_DEVICE (device, warm)
        station_advance(fleet->stations[device]);
    fleet_offer(fleet, up);
    return OK;
}

void fleet_cancel(Fleet *fleet, Run *run, Status reason)
{
    if (run->dismissal) {
        status_free(reason);
        return;
    }
    if (run->job.state == JOB_RUNNING) {
        station_stop_run(fleet->stations[run->job.device], reason);
        return;
    }
    station_release_run(fleet, run);
    run->done(run->owner, reason, NULL);
}

void fleet_confine(Fleet *fleet, Run *run, Priority highest)
{
    if (run->job.state == JOB_IDLE)
        return;
    DeviceSet left = run->job.allowed & run->view->set;
    bool has_lost_warming = run->warming && !(run->view->set & ONE_DEVICE(run->warming->index));
    if (run->job.state != JOB_QUEUED) {
        run->job.allowed = left | ONE_DEVICE(run->job.device);
        return;
    }
    if (left == run->job.allowed && run->priority >= highest && !has_lost_warming)
        return;
    station_release_run(fleet, run);
    if (!left) {
        turn_away_unseen(run);
        return;
    }
    run->priority = run->priority < highest ? highest : run->priority;
    run->job = run_job(run, left);
    scheduler_submit(&fleet->scheduler, &run->job);
    fleet_offer(fleet, left);
}

bool fleet_may_withdraw(const Run *run, int device)
{
    if (run->job.state != JOB_QUEUED || !(run->job.allowed & ONE_DEVICE(device)) || run->lost_a_worker)
        return false;
    Status unwanted = run->check_awaited ? run->check_awaited(run->owner) : OK;
    bool is_awaited = !unwanted;
    status_free(unwanted);
    return is_awaited;
}

void fleet_withdraw(Fleet *fleet, Run *run)
{
    station_release_run(fleet, run);
}

int fleet_count_running(const Fleet *fleet, const Tenant *tenant)
{
    int count = 0;
    for (int i = 0; i < fleet->count; i++)
        count += fleet->stations[i]->run && fleet->stations[i]->run->tenant == tenant;
    return count;
}

int64_t fleet_memory_of(const Fleet *fleet, const Tenant *tenant, int device)
{
    const Station *station = fleet->stations[device];
    bool is_running = station->state == STATION_RUNNING && station->run->tenant == tenant;
    return (is_running ? station->run->memory : 0) + station_paused_memory(station, tenant) +
           tenant->kept_bytes[device] + residents_private_weights(&station->residents, tenant, NULL);
}

void fleet_drop_plan(Fleet *fleet, uint64_t plan)
{
    for (int i = 0; i < fleet->count; i++) {
        station_drop_plan(fleet->stations[i], plan);
        station_advance(fleet->stations[i]);
    }
}
