/* The stages that one kernel computes: its root, and those placed inside its loops. */
#pragma once

#include "compiler/lower/nest.h"

typedef struct Placed Placed;

struct Placed {
    StageSchedule *entry;
    Placed *host; /* NULL for the root */
    int depth;    /* it is computed at the start of each turn of this loop of its host */
    Region region;
    Layout layout;           /* of the region */
    bool is_shared;          /* the whole block computes it, into shared memory */
    bool is_double_buffered; /* each turn of that loop fetches the next turn's region */
    Nest nest;
    const Expr *body; /* in terms of the loops */
};

/* Readers come before what they read, so the root is first. */
typedef LIST(Placed *) Placement;

/* Finds the stages that are computed within `root`, how much of each one turn needs, and their loops. */
MUST_USE Status place_stages(Schedule *schedule, Stage *root, Placement *out_placement);

/* NULL for a stage that another kernel computes. */
Placed *placement_find(Placement placement, const Stage *stage);

/* Refuses a `compute_at` whose host is not a stored stage that comes later, and lists each root's guests. */
MUST_USE Status settle_hosts(Schedule *schedule);
