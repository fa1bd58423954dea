/* Reads model_dir at the start, and the configuration and model_dir again on request. */
#pragma once

#include "daemon/functions/loader.h"
#include "daemon/rpc/call.h"

typedef struct ReloadWaiter ReloadWaiter;
typedef TAILQ_HEAD(, ReloadWaiter) ReloadWaiters;

typedef struct {
    struct Daemon *daemon;
    Loader *loader; /* NULL unless a round is under way */
    bool is_due;    /* another round must follow, as this one may have missed a change */
    ReloadWaiters current, next;
} Reloader;

/* Starts the first round. */
void reloader_open(Reloader *reloader, struct Daemon *daemon);

/* No call may be waiting. */
void reloader_close(Reloader *reloader);

/* `call`, unless it is NULL, is ended when the reload has taken effect or failed. One that fails changes
 * nothing. */
void reloader_request(Reloader *reloader, RpcCall *call);
