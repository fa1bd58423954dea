#include "daemon/clients/caller.h"

#include "daemon/clients/bounds.h"

Caller *caller_of(RpcCall *call)
{
    return rpc_call_identity(call);
}

void caller_abort(Caller *caller, Status reason)
{
    rpc_call_abort(caller->call, reason);
}

Status caller_take_region(Caller *caller, int64_t bytes, Region **out_region)
{
    Client *client = caller->client;
    RegionPool *pool = &caller->table->fleet->regions;
    Status refusal =
        bounds_check_bytes(caller->table, client, client->region_bytes, pool->taken_bytes, bytes);
    client->requests_refused += refusal != OK;
    TRY(refusal);
    TRY(region_take(pool, bytes, out_region));
    region_charge(*out_region, &client->region_bytes);
    return OK;
}

void caller_start_run(Caller *caller, Run *run)
{
    Client *client = caller->client;
    *run = (Run){.tenant = &client->tenant, .view = &caller->view, .priority = client->priority};
    caller->run = run;
}
