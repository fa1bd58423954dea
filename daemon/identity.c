#include "daemon/identity.h"

#include <unistd.h>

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
