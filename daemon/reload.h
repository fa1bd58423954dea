/* Reads model_dir at the start, and the configuration and model_dir again on request.
 *
 * A reload has two steps. Another thread reads a draft, and with that all that can fail is over. Then compile
 * processes load model_dir, and the draft comes into force in the same turn of the loop as the functions. If
 * they are slow it goes ahead of them, since it may revoke a right. */
#pragma once

#include "daemon/draft.h"
#include "daemon/functions/loader.h"
#include "daemon/rpc/call.h"

typedef struct ReloadWaiter ReloadWaiter;

/* Rounds count from 1. A request is served by the first that starts after it. */
typedef struct {
    struct Daemon *daemon;
    TAILQ_HEAD(, ReloadWaiter) waiters;
    uint64_t asked_round, started_round, accepted_round, loading_round;

    Draft draft;
    enum { DRAFT_NONE, DRAFT_READING, DRAFT_ACCEPTED } draft_state;
    uv_work_t reading;
    Status reading_failure;
    Alarm *impatience; /* adopts an accepted draft; NULL once closed */

    Loader *loader; /* NULL unless model_dir is loading */
} Reloader;

/* Starts to load model_dir. */
void reloader_open(Reloader *reloader, struct Daemon *daemon);

/* No call may be waiting. */
void reloader_close(Reloader *reloader);

/* `call`, unless it is NULL, is ended when the reload has taken effect or failed. One that fails changes
 * nothing. */
void reloader_request(Reloader *reloader, RpcCall *call);
