/* One turn on a device: a plan and the tensors to run it on, or else a copy. */
#pragma once

#include "backends/worker/protocol.h"
#include "scheduler/scheduler.h"

/* It lives in its owner, who zeroes it, sets the fields down to `owner`, and keeps all that they point to
 * until `done`. */
typedef struct {
    uint64_t plan;        /* 0 for a copy */
    const Target *target; /* that the plan was made for; NULL for a copy */
    LoadCommand load;     /* for a worker that does not hold the plan */
    RunCommand command;
    CopyCommand copy;
    /* `reply` is NULL with a failure, and lasts only for the call. `job.device` says where it ran. */
    void (*done)(void *owner, Status failure, const WorkerReply *reply);
    void *owner;

    Job job;
    Status stop_reason; /* once set, it is the outcome, whatever the worker answers */
    bool lost_a_worker;
    bool was_turned_away; /* unrun, as its device went down or has another target now: place it afresh */
    int64_t sent_at;      /* when the worker was told to run it */
} Run;
