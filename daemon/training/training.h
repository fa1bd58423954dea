/* One Train call. It goes from phase to phase: each starts some errands and names the next, which follows
 * when all of those have come back. After a failure the errands are stopped, and the last to come back ends
 * the call. */
#pragma once

#include "compiler/onnx/learned.h"
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/training/state.h"
#include "proto/compute.pb-c.h"

typedef struct Training Training;
typedef Status Phase(Training *training);

typedef struct {
    Optimizer optimizer;
    Loss loss;
    double learning_rate, epsilon;
    double decays[MAX_MOMENTS];
    uint64_t seed;
    bool mixes_precision, scales_loss;
} Settings;

/* A stretch of the state that a device keeps. A step reads one buffer and writes the other. */
typedef struct {
    int64_t offset; /* in the image */
    KeptTensor *sides[2];
} Holding;

typedef struct {
    Arena arena;
    PlanQuery query;
    Hash usual_shapes; /* of the first call, whose plan has fixed sizes */
    bool has_usual_shapes;
    int64_t *area_offsets; /* by slot, for those that lie in the replica's area */
    int64_t area_bytes;
    int64_t *offsets; /* these two are for a run's command */
    KeptBuffer *kept;
    int64_t run_time; /* the latest */
} StepPlan;

/* One device's part. */
typedef struct {
    Training *training;
    int index;
    Station *station;
    LIST(Holding) holdings;
    Tensor *tensors; /* of its part of the batch, with no data: the model's inputs, and then the labels */
    StepPlan plans[STEP_KIND_COUNT];
    Run run;
} Replica;

/* It lives in its call's arena. */
struct Training {
    Daemon *daemon;
    RpcCall *call;
    Caller *caller;
    Function *function;
    Settings settings;
    LIST(Replica) replicas;

    Phase *next;
    int errands;
    Status failure;
    bool is_finished;
    Compilation *compilation;
    struct {
        uv_work_t work;
        Phase *job;
        Status outcome;
    } offload;

    Phase *on_client;                         /* follows once it has sent a request, or taken a response */
    const Compute__V1__TrainRequest *request; /* the latest; NULL once the client has closed its side */
    RpcSpans contents;
    Arena scratch; /* until the next request, or the end of a checkpoint's pieces */

    /* See holdings.h. */
    SharedMemory snapshot;
    Arena learned_arena;
    Learned learned;
    int64_t *starts; /* of each of those in the image */
    int64_t weight_bytes, learned_bytes;
    int side;               /* that has the state as it is now */
    TrainingState progress; /* with no tensors */
    Region *image, *board, *new_board;
    int64_t area_bytes;
    struct {
        int next;
        bool to_devices;
        int64_t end;
        Phase *then;
    } copying;

    struct {
        Region *region; /* of a checkpoint that is arriving */
        Bytes bytes;
        size_t done;
    } file;

    /* The request's batches, and the one that is under way. */
    struct {
        Tensor *tensors; /* as a replica's */
        RpcSpan *unread;
        int64_t rows, rows_done, size;
        Compute__V1__TrainResponse__Stepped answer;
    } batches;
    struct {
        StepKind kind;
        int64_t rows;
        int parts; /* the first replicas, which have rows of it */
        int segment;
        Phase *then;
    } step;
};

static inline bool training_is_divided(const Training *training)
{
    return training->replicas.count > 1;
}

static inline int training_input_count(const Training *training)
{
    return training->function->signature.inputs.count;
}

/* Goes on with a phase, from outside any. The training may be gone when this returns. */
void training_enter(Training *training, Phase *phase);

/* An errand is counted before it starts, and may come back at once. The second consumes `failure`, and
 * outside a phase the training may be gone when it returns. */
void training_expect(Training *training);
void training_arrive(void *owner, Status failure);

/* These end a phase. The first names the next one, and the second does so after a job on another thread. */
MUST_USE Status training_then(Training *training, Phase *next);
MUST_USE Status training_offload(Training *training, Phase *job, Phase *next);
MUST_USE Status training_send(Training *training, const Compute__V1__TrainResponse *response, Phase *next);
MUST_USE Status training_read(Training *training, Phase *on_request);

/* Submits a replica's run, which the caller has started and filled in, as an errand. */
MUST_USE Status training_submit(Replica *replica);

/* Harmless to NULL, which it leaves. */
void training_give_back(const Training *training, Region **region);

/* The phases that others go on to, in stream.c, start.c, batches.c and fetch.c. */
Phase training_await_request, training_start, training_take_batches, training_fetch;
