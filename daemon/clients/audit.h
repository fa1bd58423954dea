/* The log's lines about calls: each refusal, failure and action, and if it is asked for, every call. */
#pragma once

#include "daemon/rpc/call.h"

enum { STATUS_CODE_COUNT = STATUS_UNAUTHENTICATED + 1 };

/* It starts zeroed. */
typedef struct {
    _Atomic uint64_t failures[STATUS_CODE_COUNT];
} Audit;

/* The gate's `witness`. Its context is the `ClientTable`. */
void audit_witness(void *context, RpcCall *call, StatusCode outcome, const char *message);
