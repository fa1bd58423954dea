#include "daemon/identity.h"

#include <unistd.h>

Status identity_admit(const RpcCaller *caller)
{
    if (caller->has_token)
        return status_error(STATUS_UNAUTHENTICATED, "this daemon knows no tokens; call it without one");
    if (!caller->is_local)
        return status_error(STATUS_UNAUTHENTICATED, "the caller's Unix user is not known");
    if (caller->uid != 0 && caller->uid != geteuid())
        return status_error(STATUS_UNAUTHENTICATED,
                            "user %u is not a client: only root and the daemon's own user, %u, may call it",
                            (unsigned)caller->uid, (unsigned)geteuid());
    return OK;
}
