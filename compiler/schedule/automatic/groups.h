/* Stages that share their leading axes, as those of a softmax or a normalisation do, are computed a row at a
 * time: while the row is in a CPU's cache, or by one block of a GPU. */
#pragma once

#include "compiler/schedule/schedule.h"

typedef struct {
    Stages members; /* the root first */
    bool has_reduction;
} Group;

/* Gives how many axes are shared, or 0 if the graph's stage at `root_place` leads no group. */
int find_row_group(Schedule *schedule, int root_place, Group *out_group);

/* The turns of the longest pass over one row. */
const Expr *group_row_length(const Group *group, int shared_axes);
