/* What the two halves of the plan cache share: plan_cache.c holds plans, and pending.c compiles them. */
#pragma once

#include "daemon/cache/plan_account.h"

typedef struct Variant {
    Arena arena;
    struct Variant *next; /* in its bucket */
    int references;
    Function *function;
    Hash key;
    TAILQ_HEAD(, CachedPlan) plans; /* the oldest first */
    TAILQ_HEAD(, PendingPlan) pending;
} Variant;

/* These are for a query that has been through `plan_cache_find`. */
Variant *variant_acquire(PlanCache *cache, const PlanQuery *query);
Hash variant_hash_shapes(const PlanQuery *query);

void variant_release(PlanCache *cache, Variant *variant);

/* Makes a plan of a compile's result, or takes its failure. The caller has a use of the plan. */
MUST_USE Status variant_add_plan(PlanCache *cache, Variant *variant, PlanAccount *holder, TaskResult *result,
                                 CachedPlan **out_plan);

/* Stops the background compiles of retired functions, or all of them. */
void pending_stop_background(PlanCache *cache, bool all);
