/* The plans that the daemon holds in memory, and the compiling of those that it lacks.
 *
 * A function's plans fall into variants (see `task_encode_variant`), and within one a request is served by
 * the oldest plan whose guards it passes. A variant compiles one plan at a time: the requests that wait for
 * it try the new plan before any of them compiles another. */
#pragma once

#include "daemon/compile/pool.h"
#include "daemon/fleet/fleet.h"
#include "daemon/functions/function.h"

typedef struct CachedPlan {
    Arena arena;
    uint64_t id; /* its name in workers */
    const Plan *plan;
    Bytes executable;

    TAILQ_ENTRY(CachedPlan) link;
    Function *function;
    Bytes variant;
    int users;
    int64_t used_at;
    bool cleared;
} CachedPlan;

/* It lives in its owner, who sets the first five fields. */
typedef struct PlanQuery {
    Arena *arena;
    Function *function;
    CompileTask task;
    /* With no failure, the owner has a use of `plan`, and `sizes` are bound to the task's inputs. */
    void (*done)(void *owner, Status failure);
    void *owner;

    CachedPlan *plan;
    int64_t *sizes;

    Bytes variant;
    struct PendingPlan *awaited; /* NULL unless it is waiting */
    TAILQ_ENTRY(PlanQuery) link;
} PlanQuery;

enum { REMEMBERED_FAILURES = 64 };

typedef struct {
    Hash request;
    Status status;
    int64_t expires_at;
} PlanFailure;

typedef struct {
    CompilePool *pool;
    Fleet *fleet;
    TAILQ_HEAD(, CachedPlan) plans; /* the oldest first */
    TAILQ_HEAD(, PendingPlan) pending;
    int plan_count, waiter_count;
    size_t bytes;
    PlanFailure failures[REMEMBERED_FAILURES];
    int next_failure;
    uint64_t plans_compiled, hits;
} PlanCache;

void plan_cache_open(PlanCache *cache, CompilePool *pool, Fleet *fleet);

/* Calls back, perhaps before it returns. */
void plan_cache_acquire(PlanCache *cache, PlanQuery *query);

/* For a query that is waiting, and now will not call back. A compile that nobody waits for is stopped. */
void plan_cache_withdraw(PlanCache *cache, PlanQuery *query);

void plan_cache_release(PlanCache *cache, CachedPlan *plan);

/* Frees the unused plans of retired functions, and the least recently used beyond the cache's bounds. */
void plan_cache_sweep(PlanCache *cache);

void plan_cache_forget_failures(PlanCache *cache);

/* Forgets every failure and plan. Plans in use are freed when they are released. */
void plan_cache_clear(PlanCache *cache);
