/* An invocation on its way through the daemon: choose devices, get a program, copy the inputs to shared
 * memory, and run; and if that was only a part of the function, get the next and run that. Infer and Bench
 * differ only in what they do once it has run. */
#pragma once

#include "daemon/service/carried.h"
#include "daemon/service/sites.h"

/* It lives in its call's arena. Its owner sets the first three fields, and may set the next nine. */
struct Execution {
    Daemon *daemon;
    RpcCall *call;
    /* Follows each run that succeeds, and must repeat the execution or end it. */
    void (*on_ran)(Execution *execution, const WorkerReply *reply);
    bool is_counted; /* in its function's statistics */
    bool may_batch;
    bool profile; /* its workers time each launch */
    void (*on_segment_ran)(Execution *execution, const WorkerReply *reply);
    /* If set, it is held after each segment, with its region as it is. This must resume its driver or end it.
     */
    void (*on_held)(Execution *execution);
    /* If set, the execution leaves its call open when it ends, and gives this the failure, if any. */
    void (*on_ended)(Execution *execution, Status failure);
    /* If set, a failure does not end the execution. This takes it, and must run the execution or end it. */
    void (*on_failed)(Execution *execution, Status failure);
    bool surveys;     /* its plans are for exactly its sizes, and have surveys */
    Arena *own_arena; /* in place of the call's, for the daemon's own, which has an `on_ended` and no call */

    Invocation invocation;
    RecordSet *records; /* its client's, as it began */
    Reservation reservation;
    Sites sites;
    DeviceSet avoided_by_pins;
    PlanQuery query;
    Alarm *timeout;
    int repeats;

    /* Its cargo. The first two are by the program's slots: the inputs, the outputs, and what crosses. */
    Tensor *slots;     /* the largest that each holds */
    int64_t *offsets;  /* in the region */
    KeptTensor **kept; /* NULL, or for the function's inputs and outputs: a use of each that is kept */
    int kept_count;
    const KeptBuffer *kept_buffers; /* these two are for the runs' commands */
    int64_t **segment_offsets;
    Region *region;
    int64_t region_bytes;
    struct Ferry *ferry; /* that is moving its tensors now, or has moved its outputs */
    bool has_ferried_inputs;

    /* For a function in several parts */
    Carried carried;
    LoopCommand loop;
    Arena part_arena; /* the query's, unless that is the first */
    struct {
        int64_t count, launches, held_time;
        int64_t run_time; /* with the trips to workers, which may be most of a brief turn */
        int64_t compile_time, ended_at;
    } earlier_parts;

    /* Its driver's */
    int segment;
    Run run;
    struct {
        int64_t since;    /* 0 unless its owner holds it between segments */
        int64_t run_time; /* of the segment before */
    } hold;
    CachedPlan *specialised; /* which the run took at its turn, and has a use of; or NULL */
    void (*on_driven)(Execution *execution, Status failure, const WorkerReply *last_reply);

    struct {
        struct Batch *batch; /* that it is in now; its own run is idle meanwhile */
        bool was_batched;    /* its answer came from one */
        uint64_t kind;       /* see `RequestKind`; 0 unless others were waiting at its turn */
        int64_t rows;
    } batching;
    int64_t arrived_at, input_time, held_time, output_time;
};

/* From here on the execution ends the call. */
void execution_start(Execution *execution, const RpcMessage *request);

/* The same for one whose owner has also set its `invocation` and `arrived_at`. */
void execution_start_invoked(Execution *execution);

/* Fails if its caller has gone, or its time is up. */
MUST_USE Status execution_check_awaited(const Execution *execution);

/* Runs it that many more times on the same device, and reports each time. A function in several parts
 * or segments runs just once more. */
void execution_repeat(Execution *execution, int repeats);

/* The same, by the plan for another task, which must have the same call and target. */
void execution_run_task(Execution *execution, CompileTask task, int repeats);

/* Fails it with `reason`, now or once its run has stopped. It must be held, or waiting for a plan, a ferry or
 * a run.
 */
void execution_interrupt(Execution *execution, Status reason);

/* From `on_ran`, gives the client the outputs that it asked to keep. Otherwise they go when it ends. */
void execution_keep_outputs(Execution *execution);

/* Of its latest run, in all parts. */
int64_t execution_launches(const Execution *execution);

/* Ends it. The response may point to its outputs. */
void execution_reply(Execution *execution, const ProtobufCMessage *response);

/* Ends it, whether or not it has an `on_failed`. */
void execution_fail(Execution *execution, Status failure);

/* Ends one that has an `on_ended`. */
void execution_end(Execution *execution);

/* These are for `on_ran`. `place` is in the signature, and the data is in the region, unless the output
 * is kept. */
Tensor execution_output(const Execution *execution, int place);
const KeptTensor *execution_kept_output(const Execution *execution, int place); /* or NULL */
const Program *execution_program(const Execution *execution);
const Plan *execution_plan(const Execution *execution); /* of its first segment: without pins, the only one */
const char *execution_device(const Execution *execution); /* its main one */
