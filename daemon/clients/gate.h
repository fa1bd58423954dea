/* Lets calls in and sees them out. These are the server's callbacks; `table` is the `ClientTable`. */
#pragma once

#include "daemon/clients/table.h"

/* From the headers, on gRPC's thread. */
MUST_USE Status gate_admit(void *table, RpcCall *call);

/* Decides again, as a reload may have come between, and gives the call its `Caller`. */
MUST_USE Status gate_enter(void *table, RpcCall *call, void **out_caller);

void gate_leave(void *table, void *caller, StatusCode outcome);
