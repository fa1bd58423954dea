/* GetCaller and ListClients: what a client may use, and what it has used. */
#include <stdlib.h>
#include <string.h>

#include "daemon/daemon.h"
#include "daemon/service/methods.h"
#include "daemon/service/usage.h"
#include "daemon/service/wire.h"
#include "proto/compute.pb-c.h"

Status handle_get_caller(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)context;
    (void)request;
    Arena *arena = rpc_call_arena(call);
    const Caller *caller = caller_of(call);
    const ClientSpec *spec = caller->client->spec;
    Compute__V1__GetCallerResponse response = COMPUTE__V1__GET_CALLER_RESPONSE__INIT;
    response.name = utf8_for_reply(arena, caller->client->name);
    response.identified_by = wire_text(identified_by_name(caller->identified_by));
    response.admin = spec->is_admin;
    response.devices = NEW_ARRAY(arena, char *, caller->view.count);
    for (int i = 0; i < caller->view.count; i++)
        response.devices[response.n_devices++] = wire_text(caller->view.items[i].name);
    response.models = NEW_ARRAY(arena, char *, spec->models.count);
    FOR_EACH (pattern, spec->models)
        response.models[response.n_models++] = utf8_for_reply(arena, *pattern);
    response.priority = wire_text(priority_name(spec->priority));
    response.weight = spec->weight;
    response.memory_limit = (uint64_t)spec->memory;
    response.max_queued = (uint64_t)spec->max_queued;
    response.upload = spec->may_upload;
    response.native_kernels = spec->may_send_kernels;
    rpc_reply(call, &response.base);
    return OK;
}

static void add_uses(Arena *arena, const Fleet *fleet, const DeviceView *view, const Client *client,
                     Compute__V1__Client *message)
{
    WIRE_REPEAT(arena, message, devices, &compute__v1__client__use__descriptor, view->count);
    for (int i = 0; i < view->count; i++) {
        int device = view->items[i].device;
        Compute__V1__Client__Use *use = message->devices[i];
        use->name = wire_text(view->items[i].name);
        use->device_seconds = usage_seconds(fleet, client, device);
        use->memory_used = (uint64_t)fleet_memory_of(fleet, &client->tenant, device);
        use->requests = client->requests_served[device];
        use->queued = usage_count_calls(client, JOB_QUEUED, ONE_DEVICE(device));
        message->device_seconds += use->device_seconds;
        message->memory_used += use->memory_used;
        message->requests += use->requests;
    }
}

static void describe_client(const Fleet *fleet, const Caller *asker, const Client *client,
                            Compute__V1__Client *message)
{
    Arena *arena = rpc_call_arena(asker->call);
    message->name = utf8_for_reply(arena, client->name);
    message->admin = client->is_admin;
    message->priority = wire_text(priority_name(client->priority));
    message->weight = client->tenant.share.weight;
    message->memory_limit = (uint64_t)client->tenant.memory_limit;
    message->queued = usage_count_calls(client, JOB_QUEUED, asker->view.set);
    message->running = usage_count_calls(client, JOB_RUNNING, asker->view.set);
    message->requests_failed = client->requests_failed;
    add_uses(arena, fleet, &asker->view, client, message);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const Client *const *)a)->name, (*(const Client *const *)b)->name);
}

Status handle_list_clients(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    const Daemon *daemon = context;
    Arena *arena = rpc_call_arena(call);
    const Caller *asker = caller_of(call);
    LIST(const Client *) clients = {0};
    FOR_EACH (client, daemon->clients.clients)
        if ((*client)->spec && client_oversees(asker->client, *client))
            LIST_PUSH(arena, clients, *client);
    if (clients.count > 1)
        qsort(clients.items, (size_t)clients.count, sizeof *clients.items, compare_names);

    Compute__V1__ListClientsResponse response = COMPUTE__V1__LIST_CLIENTS_RESPONSE__INIT;
    WIRE_REPEAT(arena, &response, clients, &compute__v1__client__descriptor, clients.count);
    for (int i = 0; i < clients.count; i++)
        describe_client(&daemon->fleet, asker, clients.items[i], response.clients[i]);
    rpc_reply(call, &response.base);
    return OK;
}
