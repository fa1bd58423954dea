/* Who may call. */
#pragma once

#include "daemon/rpc/call.h"

/* Admits the daemon's own user and root, by their Unix identity. Safe on any thread. */
MUST_USE Status identity_admit(const RpcCaller *caller);

/* Gives the call its `Caller`. */
MUST_USE Status identity_identify(void *daemon, RpcCall *call, void **out_caller);

/* Whether the caller may send hand-written kernels, which run with the daemon's own rights. */
MUST_USE Status identity_permit_native_code(const RpcCaller *caller);
