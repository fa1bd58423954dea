/* One turn on a device: a plan and the tensors to run it on, or else a copy. */
#pragma once

#include <sys/queue.h>

#include "backends/worker/protocol.h"
#include "common/integer.h"
#include "daemon/fleet/tenant.h"
#include "daemon/fleet/view.h"

typedef struct Run Run;

/* It lives in its owner, who zeroes it, sets the fields down to `owner`, and keeps all that they point to
 * until `done`. */
struct Run {
    Tenant *tenant;
    const DeviceView *view; /* for messages */
    Priority priority;
    int64_t expected_time;   /* 0 if unknown */
    int64_t earlier_time;    /* that its request has held devices already, which counts against its limit */
    int64_t memory;          /* that it needs on the device while it runs, less kept tensors and weights */
    int64_t private_weights; /* the bytes of its plan's constants, if the function is the tenant's own */

    uint64_t plan;        /* 0 for a copy */
    const Target *target; /* that the plan was made for; NULL for a copy */
    LoadCommand load;     /* for a worker that does not hold the plan */
    RunCommand command;
    CopyCommand copy;
    /* It has been on a worker that died. It is then not batched, and is to blame if that happens again. */
    bool lost_a_worker;
    /* It stands for several requests. If its worker dies it fails with `lost_a_worker` set, and nobody is
     * blamed. */
    bool is_batch;
    bool has_moved; /* as in `Placement` */
    /* May be NULL. Called when its turn has come on a device that holds its plan. If it gives another run,
     * that takes the turn, and this one is withdrawn and never calls back. It must not submit or cancel. */
    Run *(*on_turn)(void *owner, int device);
    /* May be NULL. Asked before it is given to a worker; if nobody waits for it any more, it fails so. */
    Status (*check_awaited)(void *owner);
    /* `reply` is NULL with a failure, and lasts only for the call. `job.device` says where it ran. */
    void (*done)(void *owner, Status failure, const WorkerReply *reply);
    void *owner;

    Job job;
    Status stop_reason;      /* once set, it is the outcome, whatever the worker answers */
    bool was_turned_away;    /* unrun, as its device went down or has another target now: place it afresh */
    bool has_overrun;        /* its time limit has passed, so its worker has only a little longer */
    bool loads_in_turn;      /* its plan is not to be loaded ahead of it again */
    struct Station *warming; /* which is loading its plan while it waits for others too */
    int next_launch;         /* where it goes on after a pause */
    int64_t sent_at;         /* when a worker was first told to run it */
    int64_t held_time;       /* on the device, over all its parts; the final reply has the same */

    Status dismissal; /* from `check_awaited`: the run has left the queue, and `done` is about to be called */
    STAILQ_ENTRY(Run) next_dismissed;
};

/* What it needs of its tenant's quota. */
static inline int64_t run_memory(const Run *run)
{
    return saturating_add(run->memory, run->private_weights);
}

static inline Job run_job(Run *run, DeviceSet allowed)
{
    return (Job){run, &run->tenant->share, run->priority, allowed, .cost = run->expected_time};
}
