/* The compiler's front door. It is a pure library: no files, sockets, threads or devices. Results live in
 * the caller's arena, and may point into the request. */
#pragma once

#include "compiler/function.h"
#include "compiler/plan/target.h"
#include "compiler/segment/pins.h"
#include "compiler/training/step.h"
#include "compiler/tuning/record.h"

typedef struct {
    FunctionCall call;
    TrainingStep training;      /* unless its kind is STEP_NONE, the call is of that step */
    Target target;              /* of site 0 */
    LIST(Target) other_targets; /* of sites 1 and up */
    Pins pins;
    SourceFile schedule;              /* the request's own; none if its size is 0 */
    StoredSchedules stored_schedules; /* other files with blocks for it or its callees; the first wins */
    bool op_by_op;                    /* nothing is fused across ONNX nodes or statements */
    bool checks_numerics;             /* arithmetic on weights is left to each run, where it is checked */
    bool no_automatic_schedule;       /* a stage with no block runs as plain loops */
    bool mixes_precision;             /* contractions round their operands to `target_mixed_type` */
    bool fixes_sizes;                 /* the plan serves only these inputs' shapes */

    bool dumps;       /* the program is to give its nodes' outputs too */
    Names dump_globs; /* of only the nodes that match one, if there are any */

    TunedRecords tuned; /* for any targets */
    Hash tuned_key;     /* their `tuned_hash` */
    bool surveys;       /* the program is to have its survey; only with no pins */
} CompileRequest;

typedef enum { EXPLAIN_GRAPH, EXPLAIN_SCHEDULE, EXPLAIN_LOOPS, EXPLAIN_DRAWING, EXPLAIN_SOURCE } ExplainStage;

typedef struct {
    Signatures functions;
    Names scheduled; /* the functions that it has schedules for, but does not define */
} FileContents;

/* Checks all that can be checked without a request. `name` is given to an ONNX model; ops have their own. */
MUST_USE Status describe_file(Arena *arena, FunctionKind kind, SourceFile file, const char *name,
                              FileContents *out_contents);

const Target *compile_target(const CompileRequest *request, int site);

MUST_USE Status compile_program(Arena *arena, const CompileRequest *request, Program **out_program);

/* These two are for a request with no pins, whose program is one plan. */
MUST_USE Status compile_function(Arena *arena, const CompileRequest *request, Plan **out_plan);
MUST_USE Status explain_function(Arena *arena, const CompileRequest *request, ExplainStage stage,
                                 Text *out_text);
