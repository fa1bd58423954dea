/* The compiler's front door. It is a pure library: no files, sockets, threads or devices. Results live in
 * the caller's arena, and may point into the request. */
#pragma once

#include "compiler/function.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/target.h"

typedef struct {
    FunctionCall call;
    Target target;
    SourceFile schedule;        /* the request's own; none if its size is 0 */
    bool op_by_op;              /* nothing is fused across ONNX nodes or statements */
    bool no_automatic_schedule; /* a stage with no block runs as plain loops */
} CompileRequest;

typedef enum { EXPLAIN_GRAPH, EXPLAIN_SCHEDULE, EXPLAIN_LOOPS, EXPLAIN_SOURCE } ExplainStage;

/* Checks all that can be checked without a request, and lists the file's functions. `name` is given to an
 * ONNX model; ops have their own. */
MUST_USE Status describe_functions(Arena *arena, FunctionKind kind, SourceFile file, const char *name,
                                   Signatures *out_signatures);

MUST_USE Status compile_function(Arena *arena, const CompileRequest *request, Plan **out_plan);
MUST_USE Status explain_function(Arena *arena, const CompileRequest *request, ExplainStage stage,
                                 Text *out_text);
