/* A call to a routine: a hand-written kernel, or one of our own procedures (procedure.h). It reads
 * whole row-major tensors and writes others, so nothing is fused with it, and it has no schedule. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/schedule/directive.h"

typedef struct {
    const char *name; /* in the routine's text */
    Stage *stage;
    bool by_value; /* a scalar, whose name means the element and not its address */
} RoutineTensor;

typedef LIST(RoutineTensor) RoutineTensors;

typedef struct {
    const char *name;
    DType type;
} RoutineType;

typedef struct {
    const char *name;
    int64_t value;
} RoutineConstant;

struct RoutineCall {
    const char *name; /* the op's */
    RoutineTensors results, operands;
    const struct Procedure *procedure; /* if set, there is one result, and the rest does not apply */

    LIST(RoutineConstant) constants; /* integers and bools */
    LIST(RoutineType) types;

    /* The body of a function, and where it starts in its author's file */
    const char *text, *file;
    int line, column;

    /* On a GPU: blocks, and the threads in each, along x, y and z. All NULL on a CPU. */
    const Expr *grid[3], *block[3];
    SourcePlace place; /* of the kernel, for a launch that its device cannot make */
};

/* Adds the results, which come from `graph_declare`, to the graph, side by side. */
void graph_call(Graph *graph, RoutineCall *call);

/* Whether this item of a graph's stages is the first result of a call, which is where the call runs. */
bool routine_starts_at(Stages stages, Stage *const *item);

/* "a hand-written kernel" or "a routine". */
const char *routine_noun(const RoutineCall *call);

/* As an indented line: `y, z = kernel NAME(x)`, or `y = routine NAME(x)`. */
void routine_print(Text *text, const RoutineCall *call);

/* What a stage loads, or passes to its routine. */
Stages stage_list_reads(Arena *arena, const Stage *stage);
