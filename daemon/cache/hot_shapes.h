/* The shapes that a general plan serves most, and the plans that are specialised for them.
 *
 * A request always asks for the general plan, queues with it and may be batched by it. Only at its turn does
 * it change to a specialised plan, and only on a device that holds that already. So no answer, wait or share
 * depends on what is here. */
#pragma once

#include "daemon/cache/plan_cache.h"
#include "daemon/cache/trial.h"
#include "daemon/fleet/preload.h"

typedef enum { SHAPE_COUNTING, SHAPE_COMPILING, SHAPE_ON_TRIAL, SHAPE_SPECIALISED, SHAPE_REFUSED } ShapeState;

typedef struct HotShape {
    PlanCache *cache;
    CachedPlan *general;
    uint64_t key;
    ShapeState state;
    int64_t device_time, runs, used_at;

    /* From when it is compiled until it is refused or forgotten */
    TAILQ_ENTRY(HotShape) link;
    const Client *client; /* that it counts against */
    char label[128];      /* for the log */
    Compilation *compilation;
    CachedPlan *plan;
    int64_t own_weights; /* the bytes of its constants that the general plan does not share */
    Trial trial;
    Preload preload;
} HotShape;

/* For a query that has its plan. NULL if that cannot be specialised. The result is valid until the next call.
 */
HotShape *hot_shape_of(PlanCache *cache, const PlanQuery *query);

/* The specialised plan, if the next run should take it. Otherwise NULL. */
CachedPlan *hot_shape_choose(const HotShape *shape);

/* Counts a run of the query that succeeded by `plan`. */
void hot_shape_note_run(HotShape *shape, const PlanQuery *query, const CachedPlan *plan, int64_t time);

/* Gives up its specialised plan. */
void hot_shape_refuse(HotShape *shape, const char *reason);

/* For the cache, as a general plan goes. It is harmless to NULL. */
void hot_shapes_free(struct HotShapes *shapes);
