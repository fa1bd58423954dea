#include "daemon/identity.h"

#include <unistd.h>

#include "daemon/clients/caller.h"
#include "daemon/daemon.h"

static bool is_admin(const RpcCaller *caller)
{
    return caller->is_local && (caller->uid == 0 || caller->uid == geteuid());
}

Status identity_admit(const RpcCaller *caller)
{
    if (caller->has_token)
        return status_error(STATUS_UNAUTHENTICATED, "this daemon knows no tokens; call it without one");
    if (!caller->is_local)
        return status_error(STATUS_UNAUTHENTICATED, "the caller's Unix user is not known");
    if (!is_admin(caller))
        return status_error(STATUS_UNAUTHENTICATED,
                            "user %u is not a client: only root and the daemon's own user, %u, may call it",
                            (unsigned)caller->uid, (unsigned)geteuid());
    return OK;
}

Status identity_permit_native_code(const RpcCaller *caller)
{
    if (is_admin(caller))
        return OK;
    return status_error(STATUS_PERMISSION_DENIED,
                        "a hand-written kernel is native code, which only an admin may send");
}

bool client_may_see(const Client *client, const char *function)
{
    (void)function;
    return client->is_admin;
}

Status identity_identify(void *daemon, RpcCall *call, void **out_caller)
{
    static Client admins[] = {{.name = "root"}, {.name = "owner"}};
    const Fleet *fleet = &((Daemon *)daemon)->fleet;
    Caller *caller = *out_caller = NEW(rpc_call_arena(call), Caller);
    caller->client = &admins[rpc_call_caller(call)->uid != 0];
    caller->client->is_admin = true;
    caller->client->priority = PRIORITY_NORMAL;
    caller->client->tenant.share.weight = 1;
    for (int i = 0; i < fleet->count; i++)
        view_add(&caller->view, i, fleet->stations[i]->info.backend);
    return OK;
}
