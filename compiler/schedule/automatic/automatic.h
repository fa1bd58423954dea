/* The automatic scheduler. All it does is write directives into the blocks that nobody gave, one round at a
 * time. It goes by a stage's structure and by the target record, and never by the sizes in one request, so
 * every request that a plan serves would have produced the same kernels. */
#pragma once

#include "compiler/schedule/schedule.h"

/* Its readers have been decided already. */
void choose_inlining(Schedule *schedule, StageSchedule *entry);

/* What it reads has been decided already. */
void choose_layouts(Schedule *schedule, StageSchedule *entry);

void choose_loops(Schedule *schedule);
