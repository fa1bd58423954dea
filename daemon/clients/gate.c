#include "daemon/clients/gate.h"

#include <string.h>

#include "common/clock.h"

static Status decide(const ClientTable *table, RpcCall *call, Identity *out_identity)
{
    return access_decide(rpc_call_arena(call), table->config, rpc_call_peer(call),
                         rpc_call_method(call)->access, out_identity);
}

Status gate_admit(void *context, RpcCall *call)
{
    ClientTable *table = context;
    Identity identity;
    pthread_mutex_lock(&table->lock);
    Status refusal = decide(table, call, &identity);
    pthread_mutex_unlock(&table->lock);
    return refusal;
}

/* A name that means no device is passed over, since one setting may serve several machines. */
static void narrow_view(const ClientTable *table, Caller *caller, const char *names)
{
    static const char separators[] = ", \t";
    const DeviceView *whole = &caller->client->devices;
    char *rest = arena_string(rpc_call_arena(caller->call), names, strlen(names));
    for (char *name; (name = strsep(&rest, separators));) {
        size_t length = strlen(name);
        if (length > 2 && strcmp(name + length - 2, ":*") == 0)
            name[length - 2] = '\0';
        DeviceSet named = view_find(whole, name);
        for (const VisibleDevice *item = whole->items; item < whole->items + whole->count; item++)
            if (named & ONE_DEVICE(item->device))
                view_add(&caller->view, item->device, table->fleet->stations[item->device]->info.backend);
    }
}

Status gate_enter(void *context, RpcCall *call, void **out_caller)
{
    ClientTable *table = context;
    Identity identity;
    TRY(decide(table, call, &identity));
    Client *client = client_table_find_or_add(table, &identity);

    Caller *caller = *out_caller = NEW(rpc_call_arena(call), Caller);
    caller->client = client;
    caller->call = call;
    caller->id = ++table->last_call_id;
    caller->arrived_at = clock_now();
    caller->identified_by = identity.by;
    if (rpc_call_peer(call)->visible_devices)
        narrow_view(table, caller, rpc_call_peer(call)->visible_devices);
    else
        caller->view = client->devices;
    caller->view.shows_faults = client->is_admin;
    TAILQ_INSERT_TAIL(&table->calls, caller, link);
    TAILQ_INSERT_TAIL(&client->calls, caller, client_link);
    return OK;
}

void gate_leave(void *context, void *identity, StatusCode outcome)
{
    ClientTable *table = context;
    Caller *caller = identity;
    Client *client = caller->client;
    TAILQ_REMOVE(&table->calls, caller, link);
    TAILQ_REMOVE(&client->calls, caller, client_link);
    if (caller->function)
        ++*(outcome == STATUS_OK ? &client->requests_succeeded : &client->requests_failed);
    if (caller->function && caller->run && outcome == STATUS_OK)
        client->requests_served[caller->run->job.device]++;
}
