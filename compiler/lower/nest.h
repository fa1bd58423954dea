/* One stage's loops, as its directives shape them. */
#pragma once

#include "compiler/lower/loops.h"
#include "compiler/schedule/schedule.h"

typedef enum {
    ROLE_SPATIAL, /* each turn has its own element of the result */
    ROLE_REDUCE,  /* turns add to one accumulator */
    ROLE_PARTIAL, /* each turn has its own accumulator, and they are combined at the end */
} LoopRole;

typedef struct {
    const Expr *var;
    LoopMode mode;
    LoopRole role;
    BoundAxis binding; /* on a GPU, of each parallel loop */
} Loop;

/* A set of a nest's loops, by depth. */
typedef uint64_t LoopSet;
enum { MAX_LOOPS = 62, MAX_UNROLLED_POINTS = 1024 };

/* What must hold before a point is computed, such as that a split has not run past its end. */
typedef struct {
    const Expr *condition;
    const Expr *var, *value; /* if set, a name for the index that was tested */
    LoopSet needs;           /* it is tested as soon as all these are entered */
    bool is_spatial;         /* it picks elements of the result, and not what is added to one */
} Guard;

typedef struct {
    /* Outermost first. The parallel loops lead, blocks before threads, and a vector loop, at most a register
     * wide, comes last. */
    LIST(Loop) loops;
    LIST(Guard) guards; /* each after those whose names it uses */
    /* The stage's axes and reduction variables, then its fused indices; and what each is in terms of the
     * loops. */
    Exprs vars, values;
    VectorCut cut;        /* empty if the vector loop fits one register */
    bool has_vector_sums; /* its accumulators are vector registers */
} Nest;

/* The part of a stage that is computed at one time. */
typedef struct {
    const Expr *start[MAX_RANK], *extent[MAX_RANK];
} Region;

/* `plain_values` keeps guards' names out of the values, for a nest whose reads are to be bounded. */
MUST_USE Status nest_build(const Schedule *schedule, const StageSchedule *entry, const Region *region,
                           bool plain_values, Nest *out_nest);

/* The depth of a loop that a directive names, which must not be the vector loop. */
MUST_USE Status nest_find_site(const Nest *nest, const char *name, SourcePlace place, int *out_depth);

/* The loops from depth `first` on that have the role. */
LoopSet nest_loops_with(const Nest *nest, LoopRole role, int first);

LoopSet nest_loops_bound_to(const Nest *nest, BindLevel level);

/* The loops whose partial results belong to different tasks or blocks, and so meet only in a later kernel. */
LoopSet nest_distant_partials(const Nest *nest);

/* The depth of the outermost loop within a task that is not spatial, or the number of loops. */
int nest_reduction_depth(const Nest *nest);

/* An expression over the stage's own variables, in terms of the loops. */
const Expr *nest_express(const Nest *nest, const Expr *expr);

static inline LoopSet loop_bit(int depth)
{
    return (LoopSet)1 << depth;
}

static inline LoopSet loops_above(int depth)
{
    return loop_bit(depth) - 1;
}
