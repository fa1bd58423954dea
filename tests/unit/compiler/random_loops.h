/* Random directives for one stage's loops. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/schedule/directive.h"
#include "tests/unit/compiler/random.h"

typedef enum { RUNS_OVER_POINTS, RUNS_OVER_TERMS, RUNS_OVER_PARTIALS } RunsOver;

typedef struct {
    const char *name;
    RunsOver role;
    int64_t extent; /* or ANY_SIZE */
    bool is_vector, is_parallel;
} RandomLoop;

typedef LIST(RandomLoop) RandomLoops;

/* Appends a directive with the names that follow, up to a NULL. */
__attribute__((sentinel)) Directive *block_add(Arena *arena, ScheduleBlock *block, DirectiveKind kind, ...);

/* Returns the loops that the directives leave, other than the vectorised one, in the order that they run:
 * parallel ones first. A guest is a stage that is computed at another's loop. */
RandomLoops random_loops(Random *random, const Stage *stage, bool is_guest, ScheduleBlock *block);
