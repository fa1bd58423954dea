#include "daemon/fleet/fleet.h"

#include <malloc.h>
#include <string.h>
#include <strings.h>

#include "common/clock.h"

enum { MAX_QUEUED = 4096 };

#define TIDY_AFTER (10 * SECOND)

static void tidy(void *context)
{
    Fleet *fleet = context;
    region_pool_trim(&fleet->regions);
    malloc_trim(0);
}

void fleet_give_back(Fleet *fleet, Region *region)
{
    region_give_back(&fleet->regions, region);
    alarm_set(fleet->tidier, TIDY_AFTER);
}

void fleet_open(Fleet *fleet, uv_loop_t *loop, const Limits *limits, Inventory devices)
{
    *fleet = (Fleet){
        .count = devices.count,
        .regions.limit = limits->max_buffered,
        .tidier = alarm_create(loop, tidy, fleet),
    };
    kept_open(&fleet->kept, loop, limits);
    scheduler_init(&fleet->scheduler, fleet->count, MAX_QUEUED);
    fleet->stations = NEW_ARRAY(&fleet->arena, Station, fleet->count);
    for (int i = 0; i < fleet->count; i++) {
        fleet->stations[i] =
            (Station){.loop = loop, .limits = limits, .scheduler = &fleet->scheduler, .index = i};
        station_open(&fleet->stations[i], &devices.items[i]);
    }
}

void fleet_close(Fleet *fleet)
{
    kept_close(&fleet->kept);
    for (int i = 0; i < fleet->count; i++)
        station_close(&fleet->stations[i]);
    region_pool_trim(&fleet->regions);
    alarm_free(fleet->tidier);
    arena_free(&fleet->arena);
}

bool fleet_is_ready(const Fleet *fleet)
{
    bool any_up = false;
    for (const Station *station = fleet->stations; station < fleet->stations + fleet->count; station++) {
        if (!station->has_opened && !station->down_reason)
            return false;
        any_up |= !station->down_reason;
    }
    return any_up;
}

static const char *skip_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

static DeviceSet devices_named(const Fleet *fleet, const char *name)
{
    name = skip_prefix(skip_prefix(name, "/"), "device:");
    DeviceSet named = 0;
    for (int i = 0; i < fleet->count; i++)
        if (strcasecmp(name, fleet->stations[i].name) == 0 ||
            strcasecmp(name, fleet->stations[i].info.backend) == 0)
            named |= ONE_DEVICE(i);
    return named;
}

/* Says that there is no such device, or why those of that name are down. */
static Status explain_unusable(const Fleet *fleet, const char *name, DeviceSet named)
{
    Arena arena = {0};
    Text text = {.arena = &arena};
    for (int i = 0; i < fleet->count; i++) {
        const Station *station = &fleet->stations[i];
        if (!named)
            text_format(&text, "%s%s", text.length ? ", " : "", station->name);
        else if (named & ONE_DEVICE(i) && station->down_reason)
            text_format(&text, "%s%s is down: %s", text.length ? "; " : "", station->name,
                        status_message(station->down_reason));
    }
    Status failure =
        named ? status_error(STATUS_UNAVAILABLE, "%s", text_string(&text))
              : status_error(STATUS_NOT_FOUND, "no device \"%s\" (there is %s)", name, text_string(&text));
    arena_free(&arena);
    return failure;
}

/* The devices that are up, and that the placement likes best: those it names, then GPUs, then CPUs. */
static DeviceSet best_devices(const Fleet *fleet, Placement placement)
{
    DeviceSet usable = 0, gpus = 0;
    for (int i = 0; i < fleet->count; i++) {
        if (fleet->stations[i].down_reason || placement.avoided & ONE_DEVICE(i))
            continue;
        usable |= ONE_DEVICE(i);
        if (target_is_gpu(&fleet->stations[i].info.target))
            gpus |= ONE_DEVICE(i);
    }
    DeviceSet named = placement.name ? devices_named(fleet, placement.name) & usable : 0;
    if (named || (placement.name && !placement.soft))
        return named;
    return gpus ? gpus : usable;
}

static Status explain_unplaced(const Fleet *fleet, Placement placement)
{
    bool is_bound = placement.name && !placement.soft;
    return explain_unusable(fleet, placement.name,
                            is_bound ? devices_named(fleet, placement.name) : ALL_DEVICES);
}

Status fleet_choose(Fleet *fleet, Placement placement, const Station **out_station, DeviceSet *out_alike)
{
    DeviceSet allowed = best_devices(fleet, placement);
    if (!allowed)
        return explain_unplaced(fleet, placement);
    int chosen;
    Status full = scheduler_place(&fleet->scheduler, allowed, &chosen);
    placement.avoided |= allowed;
    if (full && placement.soft && best_devices(fleet, placement)) {
        status_free(full);
        return fleet_choose(fleet, placement, out_station, out_alike);
    }
    TRY(full);
    *out_station = &fleet->stations[chosen];
    *out_alike = 0;
    for (int i = 0; i < fleet->count; i++)
        if (memcmp(&fleet->stations[i].info.target, &(*out_station)->info.target, sizeof(Target)) == 0)
            *out_alike |= ONE_DEVICE(i) & allowed;
    return OK;
}

Status fleet_choose_home(Fleet *fleet, Placement placement, Station **out_station)
{
    DeviceSet allowed = best_devices(fleet, placement);
    if (!allowed)
        return explain_unplaced(fleet, placement);
    *out_station = &fleet->stations[__builtin_ctzll(allowed)];
    return OK;
}

Status fleet_check_name(const Fleet *fleet, const char *name, const Station *home)
{
    DeviceSet named = devices_named(fleet, name);
    if (!named)
        return explain_unusable(fleet, name, named);
    if (named & ONE_DEVICE(home->index))
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT,
                        "it is kept on %s, and the request asks for %s; leave `device` out, or put it there",
                        home->name, name);
}

Status fleet_submit(Fleet *fleet, Run *run, DeviceSet allowed)
{
    run->job = (Job){.owner = run, .allowed = allowed};
    TRY(scheduler_submit(&fleet->scheduler, &run->job, clock_now()));
    station_advance(&fleet->stations[run->job.device]);
    return OK;
}

void fleet_cancel(Fleet *fleet, Run *run, Status reason)
{
    if (run->job.state == JOB_RUNNING) {
        station_stop_run(&fleet->stations[run->job.device], reason);
        return;
    }
    scheduler_remove(&fleet->scheduler, &run->job, clock_now());
    run->done(run->owner, reason, NULL);
}

void fleet_drop_plan(Fleet *fleet, uint64_t plan)
{
    for (int i = 0; i < fleet->count; i++) {
        station_drop_plan(&fleet->stations[i], plan);
        station_advance(&fleet->stations[i]);
    }
}
