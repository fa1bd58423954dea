/* One admitted call: whose it is, what it sees, and what it is doing. It lives in the call's arena. */
#pragma once

#include "daemon/clients/client.h"
#include "daemon/fleet/run.h"
#include "daemon/rpc/call.h"

typedef struct {
    Client *client;
    DeviceView view; /* the client's devices, as COMPUTE_VISIBLE_DEVICES narrows them */

    /* Set by a handler that has work to do, for `computectl queue` and for a reload that revokes a right. */
    const char *function; /* NULL for none */
    bool is_public_function;
    const Run *run; /* the latest; NULL before there is one */
} Caller;

Caller *caller_of(RpcCall *call);

/* A run of the caller's, to be filled in. It becomes the caller's latest. */
void caller_start_run(Caller *caller, Run *run);
