/* Random directives for one stage's loops. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/plan/target.h"
#include "compiler/schedule/directive.h"
#include "tests/unit/compiler/random.h"

typedef enum { RUNS_OVER_POINTS, RUNS_OVER_TERMS, RUNS_OVER_PARTIALS } RunsOver;

typedef struct {
    const char *name;
    RunsOver role;
    int64_t extent;              /* or ANY_SIZE */
    bool is_vector, is_parallel; /* on a GPU, a parallel loop is one that is bound to blocks */
    bool is_thread;
} RandomLoop;

typedef LIST(RandomLoop) RandomLoops;

/* Appends a directive with the names that follow, up to a NULL. */
__attribute__((sentinel)) Directive *block_add(Arena *arena, ScheduleBlock *block, DirectiveKind kind, ...);

typedef enum {
    STANDS_AT_ROOT,
    STANDS_IN_BLOCK,  /* at another stage's loop, which all the threads of a GPU's block reach together */
    STANDS_IN_THREAD, /* at any other loop of another stage */
} Standing;

/* Returns the loops that the directives leave, other than the vectorised one, in the order that they run:
 * parallel ones first, then those bound to threads. */
RandomLoops random_loops(Random *random, const Target *target, const Stage *stage, Standing standing,
                         ScheduleBlock *block);
