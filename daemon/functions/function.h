/* A function as the daemon holds it: snapshots of its file and of the ops that it calls, and its signature. A
 * request keeps the one that admitted it, whatever happens to the names meanwhile. */
#pragma once

#include "common/histogram.h"
#include "daemon/compile/task.h"
#include "daemon/functions/batch_history.h"
#include "daemon/functions/snapshot.h"
#include "daemon/repository/model.h"

typedef struct {
    uint64_t count, nanoseconds;
} Tally;

typedef struct {
    Tally input, infer, output;
} ExecutionTallies;

/* As Triton's metrics divide them. */
typedef enum {
    FAILED_REJECTED,
    FAILED_CANCELLED,
    FAILED_BACKEND,
    FAILED_OTHER,
    FAILURE_REASON_COUNT
} FailureReason;

typedef struct {
    Tally success, fail, queue, input, infer, output;
    Histogram durations, waits; /* of `success` and `queue` */
    uint64_t failures[FAILURE_REASON_COUNT];
    ExecutionTallies executions[MAX_BATCH_REQUESTS + 1]; /* by how many requests they answered */
    int64_t times[MAX_DEVICES];                          /* of the latest runs on each device; 0 for none */
    int64_t memory[MAX_DEVICES];                         /* that those runs needed */
    uint64_t rows;          /* answered; a request is one unless its model batches */
    int64_t last_inference; /* as `clock_calendar` */
} FunctionStatistics;

typedef struct {
    Arena arena;
    int references;
    FunctionKind kind;
    Snapshot *snapshot;
    Snapshots callees; /* for each of the signature's `calls`; none until it is linked */
    Hash hash;         /* of them all, and of which op of the file it is */
    Signature signature;
    Bytes encoded_signature;
    bool calls_uploaded_kernels; /* a callee is an upload with hand-written kernels */

    Model *model;         /* NULL unless it has a config.pbtxt, which has narrowed the signature */
    DeviceChoice devices; /* that it may run on */
    bool is_composite;    /* its snapshot is a graph of ours, with other snapshots inside */
    bool is_cold;         /* its warm-up has yet to end */

    bool retired; /* no name leads to it any more */
    FunctionStatistics statistics;
    BatchHistory batching;
} Function;

typedef LIST(Function *) Functions;

/* A file to make functions of. */
typedef struct {
    FunctionKind kind;
    const char *name;      /* that an ONNX model is given */
    const char *file_name; /* for messages */
    const char *version;   /* "" for a folder that has none */
    Names steps;           /* of an ensemble: the models that it uses, at any depth */
} FunctionFile;

/* A file, and what came of loading it. */
typedef struct {
    FunctionFile file;
    Functions functions; /* not linked */
    Snapshot *schedules; /* NULL unless it has some for functions that it does not define */
    Status failure;
} LoadedFile;

/* Reads NAME.onnx or NAME.op, and returns false for any other name. The result borrows `file_name`. */
bool function_file_from_name(Arena *arena, const char *file_name, FunctionFile *out_file);

/* Whether both are of one folder in Triton's layout. */
bool function_files_are_versions(const FunctionFile *a, const FunctionFile *b);

/* The caller adds the source or the path. */
CompileTask function_file_task(const FunctionFile *file);

/* Fills in `loaded` from what such a task found, or takes its failure. */
void loaded_file_fill(Arena *arena, LoadedFile *loaded, TaskResult *described);
void loaded_file_release(LoadedFile *loaded);

/* The result has one reference, and its own to each snapshot. */
MUST_USE Status function_create(Snapshot *snapshot, Bytes encoded_signature, Snapshots callees,
                                Function **out_function);

/* For one that nothing uses yet. It takes a reference to `model`. */
void function_configure(Function *function, Model *model, DeviceChoice devices);

/* Gives a function what the configuration made of `original`, which has the same encoded signature. */
void function_inherit(Function *function, const Function *original);

/* Whether the one may go on serving in the other's place. */
bool function_is_same(const Function *a, const Function *b);

/* A call of it with no arguments yet, which borrows from it. */
FunctionCall function_call(Arena *arena, const Function *function);

Function *function_retain(Function *function);
void function_release(Function *function); /* harmless to NULL */
