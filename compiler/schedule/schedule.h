/* A graph's schedule: a block of directives for each stage, and what they have settled so far.
 *
 * Directives take effect in four rounds: `rewrite`; then `inline`; then `layout` and `stage`; then those
 * about loops. Before each, the automatic scheduler may add to the blocks that nobody gave. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/plan/target.h"
#include "compiler/schedule/directive.h"
#include "compiler/schedule/layout.h"
#include "compiler/tuning/survey.h"

typedef struct {
    Stage *stage;
    ScheduleBlock block;
    bool is_automatic; /* its block is the automatic scheduler's to write */
    bool is_prepared;  /* it depends on constants alone, so it is computed once and not for each request */
    bool is_inlined;
    bool is_copy;   /* `layout` or `stage` made it */
    Stage *rounds;  /* mixed precision made it, to stand for that one */
    Stages readers; /* the stages that load it, once those between are inlined */
    Stages inlined; /* those that have become part of its body */
    int place;      /* among the graph's stages, once those are settled */
    Stages guests;  /* of a kernel's root: all that are computed in its loops, the last first */
    Layout layout;
    bool has_layout; /* a directive has settled it */
    /* For a copy that `stage` made: the directive, and the stage whose block holds it. */
    const Directive *staging;
    Stage *staged_for;
} StageSchedule;

typedef struct {
    Graph *graph;
    const Target *target;
    ScheduleBlocks given; /* the first for a stage wins */
    bool is_automatic, op_by_op, checks_numerics;
    TunedRecords tuned;
    Topics *survey; /* where choices are noted; if NULL, `tuned` is not consulted either */

    double spare_weight_bytes; /* by which automatic rewrites may still enlarge the weights */
    bool has_weighed;

    LIST(StageSchedule *) stages; /* by id */
} Schedule;

StageSchedule *schedule_of(Schedule *schedule, Stage *stage);

/* The block's first directive of that kind, or NULL. */
const Directive *schedule_find(const StageSchedule *entry, DirectiveKind kind);

/* The stage in whose loops this one is computed, with the directive that says so. NULL for one with its own
 * kernel. */
Stage *schedule_host(const Schedule *schedule, const StageSchedule *entry, const Directive **out_directive);

/* A stage's loops before any directive: its axes, then its reduction's variables, under distinct names. */
Exprs schedule_loop_vars(const Stage *stage);
Names schedule_loop_names(Arena *arena, const Stage *stage);

/* `name`, or `name` with a number if that is among `taken`, to which it is added. */
const char *names_add_fresh(Arena *arena, Names *taken, const char *name);

/* Whether it is the tensor `name`, or a copy of that, perhaps rounded. */
bool schedule_stands_for(Schedule *schedule, Stage *stage, const char *name);

/* What `reader` loads when it means the tensor `name`: that tensor or a copy of it. NULL if it does not read
 * it. */
Stage *schedule_operand(Schedule *schedule, const Stage *reader, const char *name);

/* The compiler names what it adds SOURCE.SUFFIX. Whether it adds one depends on the sizes and on other
 * directives, so a schedule may name one that is not there. */
bool schedule_is_absent_helper(const Graph *graph, const char *name);

/* Whether a small size may have simplified away the reader's use of that tensor. A schedule must suit every
 * size, so a directive about it is then passed over. */
bool schedule_may_be_simplified(const Schedule *schedule, const Stage *reader, const char *name);

/* Whether the stage is one for a GPU's whole block, and not one for each thread. */
bool schedule_is_shared(const StageSchedule *entry);

/* Refuses a directive whose first name is not a tensor that `reader` could read. */
MUST_USE Status schedule_check_operand(Schedule *schedule, const Stage *reader, const Directive *directive);

/* Where a load falls in its stage's storage. */
const Expr *schedule_address(Schedule *schedule, const Expr *load);

/* Refuses a given block that names no stage, or that holds what the target cannot do. */
MUST_USE Status schedule_check_blocks(Schedule *schedule);

void schedule_print(Text *text, const Schedule *schedule);
