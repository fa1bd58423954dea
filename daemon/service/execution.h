/* An invocation on its way through the daemon: choose a device, get a plan, copy the inputs to shared memory,
 * and run. Infer and Bench differ only in what they do once it has run. */
#pragma once

#include "daemon/service/invocation.h"

typedef struct Execution Execution;

/* It lives in its call's arena. Its owner sets the first three fields, and may set the next three. */
struct Execution {
    Daemon *daemon;
    RpcCall *call;
    /* Follows each run that succeeds, and must repeat the execution or end it. */
    void (*on_ran)(Execution *execution, const WorkerReply *reply);
    const void *owner;
    bool is_counted; /* in its function's statistics */
    bool may_batch;

    Invocation invocation;
    DeviceSet devices;
    PlanQuery query;
    Region *region;
    int64_t region_bytes;
    int64_t *offsets; /* in the region: the inputs, then the outputs */
    /* NULL, or in the same order, each tensor that is kept, of which it has a use; NULL for the others. */
    KeptTensor **kept;
    int kept_count;
    int repeats;
    bool profile;
    Run run;
    struct {
        struct Batch *batch; /* that it is in now; its own run is idle meanwhile */
        bool was_batched;    /* its answer came from one */
        uint64_t kind;       /* see `RequestKind`; 0 unless others were waiting at its turn */
        int64_t rows;
    } batching;
    Alarm *timeout;
    int64_t arrived_at, input_time, held_time;
};

/* From here on the execution ends the call. */
void execution_start(Execution *execution, const RpcMessage *request);

/* Runs it that many more times on the same device, and reports each time. */
void execution_repeat(Execution *execution, int repeats, bool profile);

/* From `on_ran`, gives the client the outputs that it asked to keep. Otherwise they go when it ends. */
void execution_keep_outputs(Execution *execution);

/* Ends it. The response may point to its outputs. */
void execution_reply(Execution *execution, const ProtobufCMessage *response);

/* These are for `on_ran`. `place` is in the signature, and the data is in the region, unless the output
 * is kept. */
Tensor execution_output(const Execution *execution, int place);
const KeptTensor *execution_kept_output(const Execution *execution, int place); /* or NULL */
const Plan *execution_plan(const Execution *execution);
const char *execution_device(const Execution *execution);
