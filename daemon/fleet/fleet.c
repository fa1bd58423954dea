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

void fleet_open(Fleet *fleet, uv_loop_t *loop, const Config *config)
{
    *fleet = (Fleet){
        .count = config->devices.count,
        .regions.limit = config->limits.max_buffered,
        .tidier = alarm_create(loop, tidy, fleet),
    };
    kept_open(&fleet->kept, loop, &config->limits);
    scheduler_init(&fleet->scheduler, fleet->count, MAX_QUEUED);
    fleet->stations = NEW_ARRAY(&fleet->arena, Station, fleet->count);
    for (int i = 0; i < fleet->count; i++) {
        fleet->stations[i] =
            (Station){.loop = loop, .limits = &config->limits, .scheduler = &fleet->scheduler, .index = i};
        station_open(&fleet->stations[i], &config->devices.items[i]);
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
    for (int i = 0; i < fleet->count; i++)
        if (fleet->stations[i].has_opened && !fleet->stations[i].down_reason)
            return true;
    return false;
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
            strcasecmp(name, fleet->stations[i].backend) == 0)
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
        else if (named & ONE_DEVICE(i))
            text_format(&text, "%s%s is down: %s", text.length ? "; " : "", station->name,
                        status_message(station->down_reason));
    }
    Status failure =
        named ? status_error(STATUS_UNAVAILABLE, "%s", text_string(&text))
              : status_error(STATUS_NOT_FOUND, "no device \"%s\" (there is %s)", name, text_string(&text));
    arena_free(&arena);
    return failure;
}

static bool run_the_same_plans(const Station *a, const Station *b)
{
    return strcmp(a->backend, b->backend) == 0 &&
           memcmp(&a->info.target, &b->info.target, sizeof(Target)) == 0;
}

Status fleet_choose(Fleet *fleet, const char *name, bool soft, const Station **out_station,
                    DeviceSet *out_alike)
{
    DeviceSet allowed = name ? devices_named(fleet, name) : ALL_DEVICES;
    int chosen;
    Status failure = scheduler_place(&fleet->scheduler, allowed, &chosen);
    if (failure && name && soft) {
        status_free(failure);
        return fleet_choose(fleet, NULL, false, out_station, out_alike);
    }
    if (status_code(failure) == STATUS_UNAVAILABLE) {
        status_free(failure);
        return explain_unusable(fleet, name, allowed);
    }
    TRY(failure);
    *out_station = &fleet->stations[chosen];
    *out_alike = 0;
    for (int i = 0; i < fleet->count; i++)
        if (run_the_same_plans(*out_station, &fleet->stations[i]))
            *out_alike |= ONE_DEVICE(i) & allowed;
    return OK;
}

Status fleet_choose_home(Fleet *fleet, const char *name, bool soft, Station **out_station)
{
    DeviceSet allowed = name ? devices_named(fleet, name) : ALL_DEVICES;
    for (int i = 0; i < fleet->count; i++) {
        if (allowed & ONE_DEVICE(i) && !fleet->stations[i].down_reason) {
            *out_station = &fleet->stations[i];
            return OK;
        }
    }
    return name && soft ? fleet_choose_home(fleet, NULL, false, out_station)
                        : explain_unusable(fleet, name, allowed);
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
