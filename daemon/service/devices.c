#include "daemon/service/devices.h"

#include "daemon/daemon.h"
#include "daemon/service/methods.h"
#include "daemon/service/usage.h"
#include "daemon/service/wire.h"

void devices_describe_library(Arena *arena, const char *name, const char *built_against, const char *loaded,
                              Compute__V1__GetStatusResponse__Library *library)
{
    library->name = utf8_for_reply(arena, name);
    library->built_against = utf8_for_reply(arena, built_against);
    library->loaded = utf8_for_reply(arena, loaded);
}

static void describe_hardware(Arena *arena, const DeviceInfo *info, Compute__V1__Device *device)
{
    device->backend = wire_text(info->backend);
    device->description = utf8_for_reply(arena, info->description);
    device->memory_total = (uint64_t)info->memory;
    WIRE_REPEAT(arena, device, libraries, &compute__v1__get_status_response__library__descriptor,
                info->component_count);
    for (int i = 0; i < info->component_count; i++) {
        const Component *component = &info->components[i];
        devices_describe_library(arena, component->name, component->built_against, component->loaded,
                                 device->libraries[i]);
    }
}

static void describe_use(const Station *station, Compute__V1__Device *device)
{
    device->busy_seconds = usage_busy_seconds(station);
    device->memory_used = (uint64_t)station->memory_used;
    int64_t outside = usage_memory_outside(station);
    if (outside >= 0) {
        device->where_the_driver_tells_case = COMPUTE__V1__DEVICE__WHERE_THE_DRIVER_TELLS_MEMORY_OUTSIDE;
        device->memory_outside = (uint64_t)outside;
    }
}

/* These tell which of the machine's devices it is. */
static void describe_for_admin(Arena *arena, const Station *station, Compute__V1__Device *device)
{
    device->for_admins_case = COMPUTE__V1__DEVICE__FOR_ADMINS_PID;
    device->pid = usage_has_worker(station) ? station->worker.process.pid : 0;
    device->uuid = utf8_for_reply(arena, station->info.uuid);
}

Compute__V1__Device **devices_describe(const Fleet *fleet, const Caller *caller, DeviceSet wanted,
                                       size_t *out_count)
{
    Arena *arena = rpc_call_arena(caller->call);
    const DeviceView *view = &caller->view;
    Compute__V1__Device **devices =
        wire_messages(arena, &compute__v1__device__descriptor, (size_t)view->count);
    *out_count = 0;
    for (const VisibleDevice *item = view->items; item < view->items + view->count; item++) {
        if (!(wanted & ONE_DEVICE(item->device)))
            continue;
        const Station *station = fleet->stations[item->device];
        Compute__V1__Device *device = devices[(*out_count)++];
        device->name = wire_text(item->name);
        device->state = station->is_drained ? "draining" : station->down_reason ? "down" : "ready";
        device->reason =
            utf8_for_reply(arena, station_is_up(station) ? "" : station_why_not_up(station, view));
        describe_hardware(arena, &station->info, device);
        describe_use(station, device);
        if (caller->client->is_admin)
            describe_for_admin(arena, station, device);
    }
    return devices;
}

Status handle_list_devices(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    const Daemon *daemon = context;
    Compute__V1__ListDevicesResponse response = COMPUTE__V1__LIST_DEVICES_RESPONSE__INIT;
    response.devices = devices_describe(&daemon->fleet, caller_of(call), ALL_DEVICES, &response.n_devices);
    rpc_reply(call, &response.base);
    return OK;
}
