/* `stage ... gathered`: an operand of a sum of products as a tensor over the loops that read it. For a
 * convolution that is the im2col matrix, of which only a tile ever exists. */
#pragma once

#include "compiler/schedule/schedule.h"

/* One of a stage's own loops, or several that a `fuse` makes into one. */
typedef struct {
    const char *name;
    Exprs vars;                 /* outermost first */
    const Expr *index, *extent; /* of the whole, in terms of those */
    const Directive *fuse;      /* NULL for a single loop */
} LoopGroup;

typedef LIST(LoopGroup) LoopGroups;

LoopGroups schedule_loop_groups(Arena *arena, const StageSchedule *entry);

bool schedule_gathers(const StageSchedule *entry);

/* Makes the stage that `directive` asks for, and has the reader load it. NULL if the operand is not there at
 * these sizes. */
MUST_USE Status gather_operand(Schedule *schedule, StageSchedule *reader, const Directive *directive,
                               const char *name, Stage **out_gathered);
