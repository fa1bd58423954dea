#include "daemon/clients/caller.h"

Caller *caller_of(RpcCall *call)
{
    return rpc_call_identity(call);
}

void caller_abort(Caller *caller, Status reason)
{
    rpc_call_abort(caller->call, reason);
}

void caller_start_run(Caller *caller, Run *run)
{
    Client *client = caller->client;
    *run = (Run){.tenant = &client->tenant, .view = &caller->view, .priority = client->priority};
    caller->run = run;
}
