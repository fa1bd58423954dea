/* What the daemon tells of itself. */
#include <gnutls/gnutls.h>
#include <grpc/grpc.h>
#include <hwloc.h>
#include <jansson.h>
#include <microhttpd.h>
#include <openssl/crypto.h>
#include <yaml.h>

#include "common/clock.h"
#include "common/version.h"
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/service/devices.h"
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
    char *extensions[] = {"binary_tensor_data",
                          "classification",
                          "model_configuration",
                          "model_repository",
                          "model_repository(unload_dependents)",
                          "parameters",
                          "schedule_policy",
                          "statistics",
                          "system_shared_memory"};
    Inference__ServerMetadataResponse response = INFERENCE__SERVER_METADATA_RESPONSE__INIT;
    response.name = "computed";
    response.version = COMPUTED_VERSION;
    response.n_extensions = COUNT_OF(extensions);
    response.extensions = extensions;
    rpc_reply(call, &response.base);
    return OK;
}

static void add_libraries(Arena *arena, Compute__V1__GetStatusResponse *response)
{
    const struct {
        const char *name, *built_against, *loaded;
    } libraries[] = {
        {"gnutls", GNUTLS_VERSION, gnutls_check_version(NULL)},
        {"grpc-core", "", grpc_version_string()},
        {"hwloc", HWLOC_VERSION, ""},
        {"jansson", JANSSON_VERSION, jansson_version_str()},
        {"libmicrohttpd", "", MHD_get_version()},
        {"libuv", DOTTED(UV_VERSION_MAJOR, UV_VERSION_MINOR, UV_VERSION_PATCH), uv_version_string()},
        {"libyaml", "", yaml_get_version_string()},
        {"openssl", OPENSSL_VERSION_STR, OpenSSL_version(OPENSSL_VERSION_STRING)},
        {"protobuf-c", PROTOBUF_C_VERSION, protobuf_c_version()},
    };
    WIRE_REPEAT(arena, response, libraries, &compute__v1__get_status_response__library__descriptor,
                COUNT_OF(libraries));
    for (int i = 0; i < COUNT_OF(libraries); i++)
        devices_describe_library(arena, libraries[i].name, libraries[i].built_against, libraries[i].loaded,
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
    const Caller *caller = caller_of(call);
    const Client *client = caller->client;
    if (client->is_admin) {
        response.for_admins_case = COMPUTE__V1__GET_STATUS_RESPONSE__FOR_ADMINS_PLAN_HITS;
        response.plan_hits = daemon->plans.hits;
    }
    response.requests_succeeded = client->is_admin ? daemon->requests_succeeded : client->requests_succeeded;
    response.requests_failed = client->is_admin ? daemon->requests_failed : client->requests_failed;
    response.devices = devices_describe(&daemon->fleet, caller, ALL_DEVICES, &response.n_devices);
    FOR_EACH_DEVICE (device, caller->view.set)
        response.worker_restarts += daemon->fleet.stations[device]->restarts;
    rpc_reply(call, &response.base);
    return OK;
}
