/* What the daemon asks of a compile process, and what comes back: one message each way. */
#pragma once

#include "compiler/compile.h"
#include "daemon/cache/kernel_cache.h"

typedef enum {
    TASK_DESCRIBE, /* gives the source's hash, a counted list of signatures as blobs, and `scheduled` names */
    TASK_PLAN,     /* gives an encoded program */
    TASK_EXPLAIN,  /* gives text */
    TASK_LEARNED,  /* gives what training changes in a model: see learned.h */
    TASK_INTERPRET, /* gives nothing, but sends a dump: see pieces.h */
} TaskKind;

typedef struct {
    TaskKind kind;
    int source;       /* a sealed memfd of the function's bytes, or -1 to make one from `path` */
    const char *path; /* only to describe */

    /* Its file has only a name. To describe, only the call's kind, file and name matter. */
    CompileRequest request;
    const char *backend;
    ExplainStage stage;
    bool builds_kernels; /* while explaining */
    int channel;         /* to interpret; it is borrowed as the source is */

    /* Filled in by the pool. */
    KernelCache cache;
    int64_t max_memory;
} CompileTask;

typedef struct {
    Arena arena; /* holds `output` */
    Status status;
    CacheCounts counts;
    Bytes output;
    int source; /* the memfd that was described, or -1 */
} TaskResult;

/* Appends all that two requests must agree on to share a plan, apart from their function. That leaves out the
 * inputs' sizes and values, which are for the plan's guards to judge. */
void task_encode_variant(Text *out, const CompileTask *task);

/* Neither carries the source. A decoded task or result points into `bytes`. */
void task_encode(Text *out, const CompileTask *task);
MUST_USE Status task_decode(Arena *arena, Bytes bytes, CompileTask *out_task);
void task_result_encode(Text *out, const TaskResult *result);
MUST_USE Status task_result_decode(Bytes bytes, TaskResult *result);

/* The caller then owns it, and the result has none. */
MUST_USE Status task_result_take_status(TaskResult *result);

/* Does the work of TASK_DESCRIBE. */
MUST_USE Status task_describe(Arena *arena, const FunctionCall *call, Bytes *out_output);
MUST_USE Status signature_decode(Arena *arena, Bytes bytes, Signature *out_signature);
Names task_get_names(Arena *arena, ByteReader *reader);
