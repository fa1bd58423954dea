/* A function as the daemon holds it: a snapshot of its bytes that never changes, and its signature. A request
 * keeps the one that admitted it, whatever happens to the name meanwhile. */
#pragma once

#include "daemon/compile/task.h"

typedef struct {
    uint64_t count, nanoseconds;
} Tally;

typedef struct {
    Tally success, fail, queue, input, infer, output;
    int64_t last_inference; /* as `clock_calendar` */
} FunctionStatistics;

typedef struct {
    Arena arena;
    int references;
    FunctionKind kind;
    const char *file_name; /* for messages */
    int source;            /* a sealed memfd */
    int64_t size;
    Hash hash; /* of the source */
    Signature signature;

    bool retired; /* no name leads to it any more */
    FunctionStatistics statistics;
} Function;

typedef LIST(Function *) Functions;

/* A file to make functions of. */
typedef struct {
    FunctionKind kind;
    const char *name;      /* that an ONNX model is given */
    const char *file_name; /* for messages */
    const char *version;
} FunctionFile;

/* A file, and what came of loading it. */
typedef struct {
    FunctionFile file;
    Functions functions;
    Status failure;
} LoadedFile;

/* Reads NAME.onnx or NAME.op, and returns false for any other name. The result borrows `file_name`. */
bool function_file_from_name(Arena *arena, const char *file_name, FunctionFile *out_file);

/* The caller adds the source or the path. */
CompileTask function_file_task(const FunctionFile *file);

/* Makes the functions that such a task found, each with one reference, or takes its failure. */
MUST_USE Status functions_create(Arena *arena, const FunctionFile *file, TaskResult *described,
                                 Functions *out_functions);
void functions_release(Functions *functions);

Function *function_retain(Function *function);
void function_release(Function *function); /* harmless to NULL */
