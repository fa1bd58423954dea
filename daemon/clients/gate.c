#include "daemon/clients/gate.h"

#include <string.h>

#include "common/clock.h"
#include "daemon/clients/bounds.h"

/* With the table's lock. */
static Status decide(ClientTable *table, Arena *arena, const RpcCall *call, Identity *out_identity)
{
    return access_decide(arena, table->config, &table->trust, rpc_call_peer(call),
                         rpc_call_method(call)->access, out_identity);
}

Status gate_decide(ClientTable *table, Arena *arena, const RpcCall *call, Identity *out_identity)
{
    pthread_mutex_lock(&table->lock);
    Status refusal = decide(table, arena, call, out_identity);
    pthread_mutex_unlock(&table->lock);
    return refusal;
}

/* ---- From the headers ---- */

/* This thread cannot add a client, nor count what is running. It leaves a new one to the loop, as it does any
 * call for which there seems to be no room. */
static Status admit_off_loop(ClientTable *table, RpcCall *call, RpcTab **out_tab)
{
    Identity identity;
    TRY(decide(table, rpc_call_arena(call), call, &identity));
    Client *client = client_table_find(table, identity.name);
    if (!client)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "the client is not in the table yet");
    *out_tab = &client->tab;
    TRY(bounds_check_arrival(client));
    return rpc_method_may_wait(rpc_call_method(call))
               ? bounds_check_queue(table, client, client->devices.count)
               : OK;
}

static Status counted(Client *client, Status refusal)
{
    client->requests_refused += refusal != OK;
    return refusal;
}

static Status admit_on_loop(ClientTable *table, RpcCall *call, Client **out_client, IdentifiedBy *out_by)
{
    Identity identity;
    TRY(gate_decide(table, rpc_call_arena(call), call, &identity));
    Client *client = *out_client = client_table_find_or_add(table, &identity);
    *out_by = identity.by;
    if (!rpc_method_may_wait(rpc_call_method(call)))
        return OK;
    return counted(client,
                   bounds_check_queue(table, client, fleet_count_running(table->fleet, &client->tenant)));
}

static Status admit(void *context, RpcCall *call, bool is_on_loop, RpcTab **out_tab)
{
    ClientTable *table = context;
    if (is_on_loop) {
        Client *client;
        IdentifiedBy by;
        TRY(admit_on_loop(table, call, &client, &by));
        *out_tab = &client->tab;
        return counted(client, bounds_check_arrival(client));
    }
    pthread_mutex_lock(&table->lock);
    Status refusal = admit_off_loop(table, call, out_tab);
    pthread_mutex_unlock(&table->lock);
    return refusal;
}

/* ---- With the request ---- */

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

/* It is decided again, since a reload or other calls may have come while its request was arriving. */
static Status enter(void *context, RpcCall *call, void **out_caller)
{
    ClientTable *table = context;
    Client *client;
    IdentifiedBy by;
    TRY(admit_on_loop(table, call, &client, &by));

    Caller *caller = *out_caller = NEW(rpc_call_arena(call), Caller);
    caller->client = client;
    caller->table = table;
    caller->call = call;
    caller->id = ++table->last_call_id;
    caller->arrived_at = clock_now();
    caller->identified_by = by;
    if (rpc_call_peer(call)->visible_devices)
        narrow_view(table, caller, rpc_call_peer(call)->visible_devices);
    else
        caller->view = client->devices;
    caller->view.shows_faults = client->is_admin;
    TAILQ_INSERT_TAIL(&table->calls, caller, link);
    TAILQ_INSERT_TAIL(&client->calls, caller, client_link);
    atomic_fetch_add(&client->work_in_flight, rpc_method_may_wait(rpc_call_method(call)));
    return OK;
}

static Status allow_message(void *table, void *identity, int64_t bytes, int64_t all_bytes)
{
    Client *client = ((Caller *)identity)->client;
    return counted(
        client, bounds_check_bytes(table, client, atomic_load(&client->tab.request_bytes), all_bytes, bytes));
}

static void leave(void *context, void *identity, StatusCode outcome)
{
    ClientTable *table = context;
    Caller *caller = identity;
    Client *client = caller->client;
    if (table->cursor == caller)
        table->cursor = TAILQ_NEXT(caller, link);
    TAILQ_REMOVE(&table->calls, caller, link);
    TAILQ_REMOVE(&client->calls, caller, client_link);
    atomic_fetch_sub(&client->work_in_flight, rpc_method_may_wait(rpc_call_method(caller->call)));
    if (caller->function)
        ++*(outcome == STATUS_OK ? &client->requests_succeeded : &client->requests_failed);
    if (caller->function && caller->run && outcome == STATUS_OK)
        client->requests_served[caller->run->job.device]++;
}

RpcGate gate_of(ClientTable *table)
{
    return (RpcGate){table, admit, enter, leave, allow_message, audit_witness};
}
