#include "daemon/fleet/placement.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"

bool placement_allows_device(const char *name, const DeviceInfo *info, bool cpus, uint64_t gpus)
{
    const char *colon = strrchr(name, ':');
    unsigned long number = colon ? strtoul(colon + 1, NULL, 10) : 0;
    return strcmp(info->backend, "cpu") == 0 ? cpus : number < 64 && gpus >> number & 1;
}

DeviceSet placement_barred_devices(const Fleet *fleet, bool cpus, uint64_t gpus)
{
    DeviceSet barred = 0;
    for (int i = 0; i < fleet->count && !(cpus && gpus == UINT64_MAX); i++)
        if (!placement_allows_device(fleet->stations[i]->name, &fleet->stations[i]->info, cpus, gpus))
            barred |= ONE_DEVICE(i);
    return barred;
}

static DeviceSet wanted_devices(Placement placement)
{
    return placement.name && !placement.soft ? view_find(placement.view, placement.name)
                                             : placement.view->set;
}

Status placement_check_barred(Placement placement)
{
    DeviceSet wanted = wanted_devices(placement);
    if (!wanted || wanted & ~placement.barred)
        return OK;
    return status_error(STATUS_FAILED_PRECONDITION,
                        "the model's instance_group does not allow %s; change its kind or gpus, or remove it",
                        placement.name && !placement.soft ? placement.name : "any of your devices");
}

DeviceSet placement_possible_devices(Placement placement)
{
    return wanted_devices(placement) & ~placement.avoided & ~placement.barred;
}

/* The devices that are up, and that the placement likes best: those it names, then GPUs, then CPUs. */
static DeviceSet best_devices(const Fleet *fleet, Placement placement)
{
    DeviceSet possible = placement_possible_devices(placement), gpus = 0;
    DeviceSet usable = possible & fleet_devices_up(fleet);
    if (!usable && placement.has_moved)
        usable = possible & fleet_devices_draining(fleet);
    DeviceSet named = placement.name ? view_find(placement.view, placement.name) & usable : 0;
    if (named)
        return named;
    FOR_EACH_DEVICE (device, usable)
        gpus |= target_is_gpu(&fleet->stations[device]->info.target) ? ONE_DEVICE(device) : 0;
    return gpus ? gpus : usable;
}

/* Says that there is no such device, or why those that would do are not up. */
static Status explain_unplaced(const Fleet *fleet, Placement placement)
{
    const DeviceView *view = placement.view;
    bool is_bound = placement.name && !placement.soft;
    DeviceSet wanted = wanted_devices(placement) & ~placement.barred;
    TRY(placement_check_barred(placement));
    if (!wanted)
        return is_bound ? view_refuse(view, placement.name)
                        : status_error(STATUS_UNAVAILABLE, "you have no devices");
    Arena arena = {0};
    Text text = {.arena = &arena};
    for (const VisibleDevice *item = view->items; item < view->items + view->count; item++) {
        const char *reason = station_why_not_up(fleet->stations[item->device], view);
        if (wanted & ONE_DEVICE(item->device) && reason)
            text_format(&text, "%s%s is down: %s", text.length ? "; " : "", item->name, reason);
    }
    Status failure = status_error(STATUS_UNAVAILABLE, "%s", text_string(&text));
    arena_free(&arena);
    return failure;
}

/* Weights are loaded at about a byte a nanosecond, and kernels take a while however few they are. */
static int64_t expected_time(const Station *station, Placement placement)
{
    bool is_cold = placement.function && !residents_hold_function(&station->residents, *placement.function);
    return (placement.times ? placement.times[station->index] : 0) +
           (is_cold ? 20 * MILLISECOND + placement.function_bytes : 0);
}

static DeviceSet devices_like(const Fleet *fleet, DeviceSet candidates, int example)
{
    DeviceSet alike = 0;
    FOR_EACH_DEVICE (device, candidates)
        if (memcmp(&fleet->stations[device]->info.target, &fleet->stations[example]->info.target,
                   sizeof(Target)) == 0)
            alike |= ONE_DEVICE(device);
    return alike;
}

Status placement_choose(Fleet *fleet, Placement placement, const Station **out_station, DeviceSet *out_alike)
{
    DeviceSet allowed = best_devices(fleet, placement);
    if (!allowed)
        return status_surely_failed(explain_unplaced(fleet, placement));
    int chosen = __builtin_ctzll(allowed);
    if (devices_like(fleet, allowed, chosen) != allowed) {
        int64_t times[MAX_DEVICES];
        FOR_EACH_DEVICE (device, allowed)
            times[device] = expected_time(fleet->stations[device], placement);
        chosen = scheduler_place(&fleet->scheduler, allowed, placement.priority, times, clock_now());
    }
    *out_station = fleet->stations[chosen];
    *out_alike = devices_like(fleet, allowed, chosen);
    return OK;
}

Status placement_choose_home(Fleet *fleet, Placement placement, Station **out_station)
{
    DeviceSet allowed = best_devices(fleet, placement);
    for (int i = 0; i < placement.view->count; i++) {
        *out_station = fleet->stations[placement.view->items[i].device];
        if (allowed & ONE_DEVICE((*out_station)->index))
            return OK;
    }
    *out_station = NULL;
    return status_surely_failed(explain_unplaced(fleet, placement));
}

Status placement_check_home(Placement placement, const Station *home)
{
    DeviceSet named = view_find(placement.view, placement.name);
    if (!named)
        return view_refuse(placement.view, placement.name);
    if (named & ONE_DEVICE(home->index))
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT,
                        "it is kept on %s, and the request asks for %s; leave `device` out, or put it there",
                        view_name(placement.view, home->index), placement.name);
}
