/* The log of refused calls. */
#pragma once

#include <pthread.h>

#include "daemon/rpc/call.h"

/* Start one as `{.lock = PTHREAD_MUTEX_INITIALIZER}`. */
typedef struct {
    pthread_mutex_t lock;
    int64_t period_ends_at;
    int64_t count; /* in this period */
} Audit;

/* Logs a call that was UNAUTHENTICATED or PERMISSION_DENIED, and no other. Safe on any thread. */
void audit_note(Audit *audit, const RpcCall *call, StatusCode outcome, const char *message);
