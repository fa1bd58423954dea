/* One admitted call: whose it is, what it sees, and what it is doing. It lives in the call's arena. */
#pragma once

#include "daemon/clients/access.h"
#include "daemon/clients/client.h"
#include "daemon/fleet/run.h"
#include "daemon/rpc/call.h"

typedef struct Caller {
    Client *client;
    DeviceView view; /* the client's devices, as COMPUTE_VISIBLE_DEVICES narrows them */

    struct ClientTable *table;
    RpcCall *call;
    uint64_t id;        /* from 1, and never used again */
    int64_t arrived_at; /* a time of `clock_now` */
    IdentifiedBy identified_by;
    TAILQ_ENTRY(Caller) link, client_link; /* until its client has been answered, or has given up */

    /* Set by a handler that has work to do, for `computectl queue` and for a reload that revokes a right. */
    const char *function; /* NULL for none */
    bool is_public_function;
    Run *run;             /* the latest; NULL before there is one */
    DeviceSet home;       /* the device that it needs even between runs, if any */
    bool is_idle;         /* it is a training that has no step to take now */
    bool outlasts_rights; /* it is the reload that may revoke them */

    const char *uploaded_file; /* for the log; or NULL */
} Caller;

Caller *caller_of(RpcCall *call);

/* As `rpc_call_abort`. It takes this caller, and no other, off the lists of calls. */
void caller_abort(Caller *caller, Status reason);

/* As `region_take`, within the client's part of limits.max_buffered. Return it with `fleet_give_back`. */
MUST_USE Status caller_take_region(Caller *caller, int64_t bytes, Region **out_region);

/* A run of the caller's, to be filled in. It becomes the caller's latest. */
void caller_start_run(Caller *caller, Run *run);
