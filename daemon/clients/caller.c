#include "daemon/clients/caller.h"

Caller *caller_of(RpcCall *call)
{
    return rpc_call_identity(call);
}

void caller_start_run(Caller *caller, Run *run)
{
    Client *client = caller->client;
    *run = (Run){.tenant = &client->tenant, .view = &caller->view, .priority = client->priority};
    caller->run = run;
}
