/* Who may call. */
#pragma once

#include "daemon/rpc/call.h"

/* Admits the daemon's own user and root, by their Unix identity. Safe on any thread. */
MUST_USE Status identity_admit(const RpcCaller *caller);
