/* Lets calls in, and sees them out. */
#pragma once

#include "daemon/clients/table.h"
#include "daemon/rpc/server.h"

RpcGate gate_of(ClientTable *table);

/* Decides a call afresh, on the loop. */
MUST_USE Status gate_decide(ClientTable *table, Arena *arena, const RpcCall *call, Identity *out_identity);
