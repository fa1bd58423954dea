/* The automatic scheduler. All it does is write directives into the blocks that nobody gave, one round at a
 * time. It goes by a stage's structure and by the target record. Where it asks about the sizes in a request
 * it records a guard, so every request that a plan serves would have produced the same kernels. */
#pragma once

#include "compiler/schedule/schedule.h"

/* The dimensions that are better as constants. It looks at the graph alone, so given schedules see the same
 * sizes. */
Exprs choose_fixed_dims(Graph *graph);

void choose_rewrites(Schedule *schedule, StageSchedule *entry);

/* Its readers have been decided already. */
void choose_inlining(Schedule *schedule, StageSchedule *entry);

/* What it reads has been decided already. */
void choose_layouts(Schedule *schedule, StageSchedule *entry);

void choose_loops(Schedule *schedule);

/* For the kernel that combines the partial results of tasks or blocks. Lowering makes its stage. */
void choose_combining_loops(Schedule *schedule, StageSchedule *entry);
