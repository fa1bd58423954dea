/* The plans that the daemon holds in memory, and the compiling of those that it lacks.
 *
 * A function's plans fall into variants (see `task_encode_variant`), and within one a request is served by
 * any plan whose guards it passes. A client compiles one plan of a variant at a time, and waits for another
 * client's compile only if that is for the same shapes and is under way. Every request that waits for a
 * variant tries each new plan of it. Bounds fall on the client that presses against them. */
#pragma once

#include "daemon/compile/pool.h"
#include "daemon/fleet/fleet.h"
#include "daemon/functions/function.h"

typedef struct CachedPlan {
    Arena arena;
    uint64_t id; /* its first segment's name in workers; the others' follow */
    const Program *program;

    TAILQ_ENTRY(CachedPlan) link, variant_link;
    struct Variant *variant;
    struct PlanAccount *holder; /* of the client that it counts against */
    int users;
    int64_t used_at;
    bool cleared;
    struct HotShapes *hot_shapes; /* NULL until it has run */
} CachedPlan;

/* It lives in its owner, who zeroes it and sets the first seven fields. */
typedef struct PlanQuery {
    Arena *arena;
    Function *function;
    CompileTask task;
    const Client *client;
    Priority priority;
    /* With no failure, the owner has a use of `plan`, and `sizes` are bound to the task's inputs. */
    void (*done)(void *owner, Status failure);
    void *owner;
    /* May be set for `plan_cache_prepare`, to hear of a failure, which it borrows. */
    void (*on_unprepared)(Function *function, Status failure);

    CachedPlan *plan;
    int64_t *sizes;

    int size_room;
    Hash variant;                /* which covers the function */
    struct PendingPlan *awaited; /* NULL unless it is waiting */
    bool has_followed;           /* it has waited for a compile that was not its client's */
    TAILQ_ENTRY(PlanQuery) link;
} PlanQuery;

enum { PLAN_BUCKETS = 1024 };

typedef struct {
    CompilePool *pool;
    Fleet *fleet;
    TAILQ_HEAD(, CachedPlan) plans;
    struct Variant *variants[PLAN_BUCKETS];
    struct PlanAccount *accounts[PLAN_BUCKETS];
    CachedPlan *hints[PLAN_BUCKETS]; /* by variant and shapes, the plan that last served them */
    Arena account_arena;
    TAILQ_HEAD(, PendingPlan) background;
    TAILQ_HEAD(, HotShape) hot_shapes; /* those that have a specialised plan, or a compile of one */
    int plan_count;
    size_t bytes;
    uint64_t last_id, plans_compiled, hits;
} PlanCache;

void plan_cache_open(PlanCache *cache, CompilePool *pool, Fleet *fleet);

/* No query may be waiting, and no plan may be in use. */
void plan_cache_close(PlanCache *cache);

/* Calls back, perhaps before it returns. */
void plan_cache_acquire(PlanCache *cache, PlanQuery *query);

/* Gives the query a plan only if there is one now. It neither compiles nor calls back. */
bool plan_cache_find(PlanCache *cache, PlanQuery *query);

/* For a query that found no plan: compiles one when nothing else wants the compiler, and keeps nothing of the
 * query. It does nothing if the request has failed of late, or if its variant or enough else is being
 * prepared already, so ask again when the plan is next missed. */
void plan_cache_prepare(PlanCache *cache, PlanQuery *query);

/* For a query that is waiting, and now will not call back. A compile that nobody waits for is stopped. */
void plan_cache_withdraw(PlanCache *cache, PlanQuery *query);

void plan_cache_release(PlanCache *cache, CachedPlan *plan);

/* Frees the unused plans of retired functions. Beyond the cache's bounds, it frees the least recently used of
 * the client that holds most. */
void plan_cache_sweep(PlanCache *cache);

void plan_cache_forget_failures(PlanCache *cache);

/* Forgets every failure and plan. Plans in use are freed when they are released. */
void plan_cache_clear(PlanCache *cache);
