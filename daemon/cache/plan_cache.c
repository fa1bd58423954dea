#include "daemon/cache/plan_cache.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/owned.h"

enum { MAX_PLANS = 256, MAX_PLAN_BYTES = 256 << 20, MAX_WAITERS = 4096 };

/* Long enough that a client which retries in a loop does not keep the compiler busy. */
#define FAILURE_MEMORY (10 * SECOND)

typedef struct PendingPlan {
    Arena arena;
    PlanCache *cache;
    TAILQ_ENTRY(PendingPlan) link;
    Function *function;
    Bytes variant;
    Hash request;
    Compilation *compilation;
    int64_t started_at;
    TAILQ_HEAD(, PlanQuery) waiters;
} PendingPlan;

static void resolve(PlanCache *cache, PlanQuery *query);

static bool same_bytes(Bytes a, Bytes b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static Bytes copy_bytes(Arena *arena, Bytes bytes)
{
    return (Bytes){arena_copy(arena, bytes.data, bytes.size), bytes.size};
}

/* ---- Plans ---- */

static void free_plan(PlanCache *cache, CachedPlan *plan)
{
    TAILQ_REMOVE(&cache->plans, plan, link);
    cache->plan_count--;
    cache->bytes -= plan->arena.bytes;
    fleet_drop_plan(cache->fleet, plan->id);
    function_release(plan->function);
    owned_free(plan);
}

static bool is_obsolete(const CachedPlan *plan)
{
    return plan->cleared || plan->function->retired;
}

static bool is_overfull(const PlanCache *cache)
{
    return cache->plan_count > MAX_PLANS || cache->bytes > MAX_PLAN_BYTES;
}

static CachedPlan *choose_victim(const PlanCache *cache)
{
    CachedPlan *plan, *least_recent = NULL;
    TAILQ_FOREACH(plan, &cache->plans, link)
    {
        if (plan->users > 0)
            continue;
        if (is_obsolete(plan))
            return plan;
        if (!least_recent || plan->used_at < least_recent->used_at)
            least_recent = plan;
    }
    return is_overfull(cache) ? least_recent : NULL;
}

void plan_cache_sweep(PlanCache *cache)
{
    CachedPlan *victim;
    while ((victim = choose_victim(cache)))
        free_plan(cache, victim);
}

void plan_cache_release(PlanCache *cache, CachedPlan *plan)
{
    plan->users--;
    plan->used_at = clock_now();
    if (is_obsolete(plan) || is_overfull(cache))
        plan_cache_sweep(cache);
}

/* The caller has a use of the new plan. */
static Status add_plan(const PendingPlan *pending, TaskResult *result, CachedPlan **out_plan)
{
    Executable executable;
    TRY(task_result_take_status(result));
    TRY(executable_decode(&result->arena, result->output, &executable));

    PlanCache *cache = pending->cache;
    CachedPlan *plan = NEW(&result->arena, CachedPlan);
    plan->id = ++cache->plans_compiled;
    plan->plan = executable.plan;
    plan->executable = result->output;
    plan->arena = result->arena;
    result->arena = (Arena){0};
    plan->function = function_retain(pending->function);
    plan->variant = copy_bytes(&plan->arena, pending->variant);
    plan->users = 1;
    TAILQ_INSERT_TAIL(&cache->plans, plan, link);
    cache->plan_count++;
    cache->bytes += plan->arena.bytes;
    *out_plan = plan;
    return OK;
}

static bool bind_a_plan(PlanCache *cache, PlanQuery *query)
{
    CachedPlan *plan;
    int room = 0;
    TAILQ_FOREACH(plan, &cache->plans, link)
    {
        if (plan->function != query->function || plan->cleared || !same_bytes(plan->variant, query->variant))
            continue;
        if (room < plan->plan->sizes.count) {
            room = plan->plan->sizes.count;
            query->sizes = NEW_ARRAY(query->arena, int64_t, room);
        }
        if (plan_bind(plan->plan, query->task.request.call.inputs, query->sizes)) {
            plan->users++;
            query->plan = plan;
            return true;
        }
    }
    return false;
}

/* ---- Failures ---- */

/* A failure may be due to a size or a value, so it says nothing of the variant's other requests. */
static Hash hash_request(const PlanQuery *query)
{
    Arena arena = {0};
    Text encoded = {.arena = &arena};
    task_encode(&encoded, &query->task);
    Hash hash = hash_extend(query->function->hash, encoded.data, encoded.length);
    arena_free(&arena);
    return hash;
}

static void remember_failure(PlanCache *cache, Hash request, Status status)
{
    PlanFailure *failure = &cache->failures[cache->next_failure];
    cache->next_failure = (cache->next_failure + 1) % REMEMBERED_FAILURES;
    status_free(failure->status);
    *failure = (PlanFailure){request, status, clock_now() + FAILURE_MEMORY};
}

static Status recall_failure(const PlanCache *cache, Hash request)
{
    int64_t now = clock_now();
    for (const PlanFailure *failure = cache->failures; failure < cache->failures + REMEMBERED_FAILURES;
         failure++)
        if (failure->expires_at > now && hash_equal(failure->request, request))
            return status_copy(failure->status);
    return OK;
}

void plan_cache_forget_failures(PlanCache *cache)
{
    for (int i = 0; i < REMEMBERED_FAILURES; i++) {
        status_free(cache->failures[i].status);
        cache->failures[i] = (PlanFailure){0};
    }
}

/* ---- Compiling ---- */

static void stop_waiting(PlanCache *cache, PlanQuery *query)
{
    TAILQ_REMOVE(&query->awaited->waiters, query, link);
    query->awaited = NULL;
    cache->waiter_count--;
}

static void free_pending(PendingPlan *pending)
{
    function_release(pending->function);
    owned_free(pending);
}

static void on_compiled(void *owner, TaskResult *result)
{
    PendingPlan *pending = owner;
    PlanCache *cache = pending->cache;
    const char *name = pending->function->signature.name;
    TAILQ_REMOVE(&cache->pending, pending, link);

    CachedPlan *plan = NULL;
    Status failure = add_plan(pending, result, &plan);
    if (failure) {
        log_warning("%s did not compile: %s", name, status_message(failure));
        remember_failure(cache, pending->request, failure);
    } else {
        log_info("planned %s in %.2f s: %d kernels compiled, %d from the cache", name,
                 (double)(clock_now() - pending->started_at) / SECOND, (int)result->counts.kernels_compiled,
                 (int)result->counts.cache_hits);
    }
    for (PlanQuery *query = TAILQ_FIRST(&pending->waiters), *next; query; query = next) {
        next = TAILQ_NEXT(query, link);
        stop_waiting(cache, query);
        resolve(cache, query);
    }
    if (plan)
        plan_cache_release(cache, plan);
    free_pending(pending);
}

static PendingPlan *find_or_start_compile(PlanCache *cache, const PlanQuery *query, Hash request)
{
    PendingPlan *pending;
    TAILQ_FOREACH(pending, &cache->pending, link)
    if (pending->function == query->function && same_bytes(pending->variant, query->variant))
        return pending;

    pending = NEW_OWNED(PendingPlan);
    pending->cache = cache;
    pending->function = function_retain(query->function);
    pending->variant = copy_bytes(&pending->arena, query->variant);
    pending->request = request;
    pending->started_at = clock_now();
    pending->compilation = compile_pool_submit(cache->pool, &query->task, on_compiled, pending);
    TAILQ_INIT(&pending->waiters);
    TAILQ_INSERT_TAIL(&cache->pending, pending, link);
    return pending;
}

static Status await_plan(PlanCache *cache, PlanQuery *query)
{
    Hash request = hash_request(query);
    TRY(recall_failure(cache, request));
    if (cache->waiter_count == MAX_WAITERS)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "%d requests are waiting for the compiler; try again later", MAX_WAITERS);
    query->awaited = find_or_start_compile(cache, query, request);
    TAILQ_INSERT_TAIL(&query->awaited->waiters, query, link);
    cache->waiter_count++;
    return OK;
}

static void resolve(PlanCache *cache, PlanQuery *query)
{
    bool bound = bind_a_plan(cache, query);
    Status failure = bound ? OK : await_plan(cache, query);
    if (bound || failure)
        query->done(query->owner, failure);
}

void plan_cache_acquire(PlanCache *cache, PlanQuery *query)
{
    Text variant = {.arena = query->arena};
    task_encode_variant(&variant, &query->task);
    query->variant = bytes_of_text(&variant);
    if (bind_a_plan(cache, query)) {
        cache->hits++;
        query->done(query->owner, OK);
    } else {
        resolve(cache, query);
    }
}

void plan_cache_withdraw(PlanCache *cache, PlanQuery *query)
{
    PendingPlan *pending = query->awaited;
    stop_waiting(cache, query);
    if (!TAILQ_EMPTY(&pending->waiters))
        return;
    compile_pool_cancel(pending->compilation);
    TAILQ_REMOVE(&cache->pending, pending, link);
    free_pending(pending);
}

void plan_cache_open(PlanCache *cache, CompilePool *pool, Fleet *fleet)
{
    *cache = (PlanCache){.pool = pool, .fleet = fleet};
    TAILQ_INIT(&cache->plans);
    TAILQ_INIT(&cache->pending);
}

void plan_cache_clear(PlanCache *cache)
{
    CachedPlan *plan;
    TAILQ_FOREACH(plan, &cache->plans, link)
    plan->cleared = true;
    plan_cache_sweep(cache);
    plan_cache_forget_failures(cache);
}
