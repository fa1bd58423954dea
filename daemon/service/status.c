/* What the daemon tells of itself and its devices. */
#include <grpc/grpc.h>
#include <hwloc.h>
#include <openssl/crypto.h>
#include <yaml.h>

#include "common/clock.h"
#include "common/version.h"
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "proto/compute.pb-c.h"

#define QUOTED(text) #text
#define DOTTED(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

Status handle_server_live(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)context;
    (void)request;
    Inference__ServerLiveResponse response = INFERENCE__SERVER_LIVE_RESPONSE__INIT;
    response.live = true;
    rpc_reply(call, &response.base);
    return OK;
}

Status handle_server_ready(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    Inference__ServerReadyResponse response = INFERENCE__SERVER_READY_RESPONSE__INIT;
    response.ready = daemon_is_ready(context);
    rpc_reply(call, &response.base);
    return OK;
}

Status handle_server_metadata(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)context;
    (void)request;
    char *extensions[] = {"model_configuration", "parameters", "statistics"};
    Inference__ServerMetadataResponse response = INFERENCE__SERVER_METADATA_RESPONSE__INIT;
    response.name = "computed";
    response.version = COMPUTED_VERSION;
    response.n_extensions = COUNT_OF(extensions);
    response.extensions = extensions;
    rpc_reply(call, &response.base);
    return OK;
}

static void describe_library(Arena *arena, const char *name, const char *built_against, const char *loaded,
                             Compute__V1__GetStatusResponse__Library *library)
{
    library->name = utf8_for_reply(arena, name);
    library->built_against = utf8_for_reply(arena, built_against);
    library->loaded = utf8_for_reply(arena, loaded);
}

static void describe_device(Arena *arena, const Fleet *fleet, const VisibleDevice *visible,
                            Compute__V1__Device *device)
{
    const Station *station = fleet->stations[visible->device];
    device->name = wire_text(visible->name);
    device->backend = wire_text(station->info.backend);
    device->state = station->is_drained ? "draining" : station->down_reason ? "down" : "ready";
    device->reason = utf8_for_reply(arena, station_is_up(station) ? "" : station_why_not_up(station));
    device->description = utf8_for_reply(arena, station->info.description);
    device->memory_total = (uint64_t)station->info.memory;
    device->memory_used = (uint64_t)station->memory_used;
    device->pid = station->watch && station->state != STATION_ENDING ? station->worker.process.pid : 0;
    device->uuid = utf8_for_reply(arena, station->info.uuid);
    WIRE_REPEAT(arena, device, libraries, &compute__v1__get_status_response__library__descriptor,
                station->info.component_count);
    for (int i = 0; i < station->info.component_count; i++) {
        const Component *component = &station->info.components[i];
        describe_library(arena, component->name, component->built_against, component->loaded,
                         device->libraries[i]);
    }
}

static void add_libraries(Arena *arena, Compute__V1__GetStatusResponse *response)
{
    const struct {
        const char *name, *built_against, *loaded;
    } libraries[] = {
        {"grpc-core", "", grpc_version_string()},
        {"hwloc", HWLOC_VERSION, ""},
        {"libuv", DOTTED(UV_VERSION_MAJOR, UV_VERSION_MINOR, UV_VERSION_PATCH), uv_version_string()},
        {"libyaml", "", yaml_get_version_string()},
        {"openssl", OPENSSL_VERSION_STR, OpenSSL_version(OPENSSL_VERSION_STRING)},
        {"protobuf-c", PROTOBUF_C_VERSION, protobuf_c_version()},
    };
    WIRE_REPEAT(arena, response, libraries, &compute__v1__get_status_response__library__descriptor,
                COUNT_OF(libraries));
    for (int i = 0; i < COUNT_OF(libraries); i++)
        describe_library(arena, libraries[i].name, libraries[i].built_against, libraries[i].loaded,
                         response->libraries[i]);
}

Status handle_get_status(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    const Daemon *daemon = context;
    Arena *arena = rpc_call_arena(call);
    Compute__V1__GetStatusResponse response = COMPUTE__V1__GET_STATUS_RESPONSE__INIT;
    response.version = COMPUTED_VERSION;
    response.ready = daemon_is_ready(daemon);
    response.uptime_seconds = (double)(clock_now() - daemon->started_at) / SECOND;
    add_libraries(arena, &response);
    response.kernels_compiled = (uint64_t)daemon->compiles.counts.kernels_compiled;
    response.cache_hits = (uint64_t)daemon->compiles.counts.cache_hits;
    response.plans_compiled = daemon->plans.plans_compiled;
    response.plan_hits = daemon->plans.hits;
    response.requests_succeeded = daemon->requests_succeeded;
    response.requests_failed = daemon->requests_failed;
    const DeviceView *view = &caller_of(call)->view;
    WIRE_REPEAT(arena, &response, devices, &compute__v1__device__descriptor, view->count);
    for (int i = 0; i < view->count; i++) {
        describe_device(arena, &daemon->fleet, &view->items[i], response.devices[i]);
        response.worker_restarts += daemon->fleet.stations[view->items[i].device]->restarts;
    }
    rpc_reply(call, &response.base);
    return OK;
}

Status handle_list_devices(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    const Fleet *fleet = &((const Daemon *)context)->fleet;
    Arena *arena = rpc_call_arena(call);
    Compute__V1__ListDevicesResponse response = COMPUTE__V1__LIST_DEVICES_RESPONSE__INIT;
    const DeviceView *view = &caller_of(call)->view;
    WIRE_REPEAT(arena, &response, devices, &compute__v1__device__descriptor, view->count);
    for (int i = 0; i < view->count; i++)
        describe_device(arena, fleet, &view->items[i], response.devices[i]);
    rpc_reply(call, &response.base);
    return OK;
}
