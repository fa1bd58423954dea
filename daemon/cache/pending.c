/* The plans that are being compiled, and the queries that wait for them. */
#include "common/clock.h"
#include "common/log.h"
#include "daemon/cache/variant.h"
#include "daemon/owned.h"

enum { MAX_WAITERS_OF_CLIENT = 4096, MAX_BACKGROUND = 16, MAX_BACKGROUND_OF_CLIENT = 2 };

typedef struct PendingPlan {
    Arena arena;
    PlanCache *cache;
    Variant *variant;
    TAILQ_ENTRY(PendingPlan) link, background_link;
    CompileClaim claim;
    Hash shapes, request;
    Compilation *compilation; /* NULL once it has ended */
    int64_t started_at;
    void (*on_unprepared)(Function *function, Status failure);
    TAILQ_HEAD(, PlanQuery) waiters;
} PendingPlan;

static CompileCallback on_compiled;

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

static PendingPlan *start_pending(PlanCache *cache, const PlanQuery *query, Hash request, bool is_background)
{
    PendingPlan *pending = NEW_OWNED(PendingPlan);
    pending->cache = cache;
    pending->variant = variant_acquire(cache, query);
    pending->claim = (CompileClaim){query->client, query->priority, is_background};
    pending->shapes = variant_hash_shapes(query);
    pending->request = request;
    pending->on_unprepared = query->on_unprepared;
    pending->started_at = clock_now();
    pending->compilation =
        compile_pool_submit(cache->pool, &query->task, pending->claim, on_compiled, pending);
    TAILQ_INIT(&pending->waiters);
    TAILQ_INSERT_TAIL(&pending->variant->pending, pending, link);
    if (is_background)
        TAILQ_INSERT_TAIL(&cache->background, pending, background_link);
    return pending;
}

static void free_pending(PendingPlan *pending)
{
    if (pending->compilation)
        compile_pool_cancel(pending->compilation);
    if (pending->claim.is_background)
        TAILQ_REMOVE(&pending->cache->background, pending, background_link);
    TAILQ_REMOVE(&pending->variant->pending, pending, link);
    variant_release(pending->cache, pending->variant);
    owned_free(pending);
}

/* ---- Waiting ---- */

static bool is_own(const PendingPlan *pending, const PlanQuery *query)
{
    return pending->claim.client == query->client && !pending->claim.is_background;
}

/* A query follows only once, or a stream of others' plans whose guards it fails could keep it waiting. */
static bool is_worth_awaiting(const PendingPlan *pending, const PlanQuery *query, Hash shapes)
{
    if (!pending->compilation)
        return false;
    bool has_started = compile_pool_has_started(pending->compilation);
    if (is_own(pending, query))
        return has_started || pending->claim.priority <= query->priority;
    return has_started && !query->has_followed && hash_equal(pending->shapes, shapes);
}

static PendingPlan *find_or_start_pending(PlanCache *cache, const PlanQuery *query, Hash request)
{
    Variant *variant = variant_acquire(cache, query);
    Hash shapes = variant_hash_shapes(query);
    PendingPlan *pending = TAILQ_FIRST(&variant->pending);
    while (pending && !is_worth_awaiting(pending, query, shapes))
        pending = TAILQ_NEXT(pending, link);
    if (!pending)
        pending = start_pending(cache, query, request, false);
    variant_release(cache, variant);
    return pending;
}

static Status await_plan(PlanCache *cache, PlanQuery *query)
{
    PlanAccount *account = plan_account_of(cache, query->client);
    Hash request = hash_request(query);
    TRY(plan_account_recall_failure(account, request));
    if (account->waiter_count == MAX_WAITERS_OF_CLIENT)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "%d of your requests are waiting for the compiler; try again later",
                            MAX_WAITERS_OF_CLIENT);
    query->awaited = find_or_start_pending(cache, query, request);
    query->has_followed |= !is_own(query->awaited, query);
    TAILQ_INSERT_TAIL(&query->awaited->waiters, query, link);
    account->waiter_count++;
    return OK;
}

static void await_or_fail(PlanCache *cache, PlanQuery *query)
{
    Status failure = await_plan(cache, query);
    if (failure)
        query->done(query->owner, failure);
}

void plan_cache_acquire(PlanCache *cache, PlanQuery *query)
{
    if (plan_cache_find(cache, query)) {
        cache->hits++;
        query->done(query->owner, OK);
    } else {
        await_or_fail(cache, query);
    }
}

void plan_cache_withdraw(PlanCache *cache, PlanQuery *query)
{
    PendingPlan *pending = query->awaited;
    TAILQ_REMOVE(&pending->waiters, query, link);
    query->awaited = NULL;
    plan_account_of(cache, query->client)->waiter_count--;
    if (TAILQ_EMPTY(&pending->waiters) && pending->compilation && !pending->claim.is_background)
        free_pending(pending);
}

/* ---- The end of a compile ---- */

/* Moves the waiters of `other` whom the plan serves to the compile that made it. */
static void adopt_waiters(PendingPlan *ended, const Program *program, PendingPlan *other, int64_t *sizes)
{
    for (PlanQuery *query = TAILQ_FIRST(&other->waiters), *next; query; query = next) {
        next = TAILQ_NEXT(query, link);
        if (program_bind(program, query->task.request.call.inputs, sizes)) {
            TAILQ_REMOVE(&other->waiters, query, link);
            TAILQ_INSERT_TAIL(&ended->waiters, query, link);
            query->awaited = ended;
        }
    }
}

static void overtake_others(PendingPlan *ended, const Program *program)
{
    int64_t *sizes = NEW_ARRAY(&ended->arena, int64_t, program->size_count);
    for (PendingPlan *other = TAILQ_FIRST(&ended->variant->pending), *next; other; other = next) {
        next = TAILQ_NEXT(other, link);
        if (other == ended)
            continue;
        adopt_waiters(ended, program, other, sizes);
        bool is_wanted_later = other->claim.is_background && !hash_equal(other->request, ended->request);
        if (TAILQ_EMPTY(&other->waiters) && !is_wanted_later)
            free_pending(other);
    }
}

static void note_failure(const PendingPlan *pending, Status failure)
{
    PlanCache *cache = pending->cache;
    if (pending->on_unprepared)
        pending->on_unprepared(pending->variant->function, failure);
    else
        log_warning("%s did not compile: %s", pending->variant->function->signature.name,
                    status_message(failure));
    plan_account_remember_failure(plan_account_of(cache, pending->claim.client), pending->request, failure);
    const PlanQuery *query;
    TAILQ_FOREACH(query, &pending->waiters, link)
    plan_account_remember_failure(plan_account_of(cache, query->client), pending->request, failure);
}

/* A callback may withdraw other waiters, so each is taken from the front. */
static void wake_waiters(PendingPlan *pending)
{
    PlanQuery *query;
    while ((query = TAILQ_FIRST(&pending->waiters))) {
        plan_cache_withdraw(pending->cache, query);
        if (plan_cache_find(pending->cache, query))
            query->done(query->owner, OK);
        else
            await_or_fail(pending->cache, query);
    }
}

static void on_compiled(void *owner, TaskResult *result)
{
    PendingPlan *pending = owner;
    PlanCache *cache = pending->cache;
    pending->compilation = NULL;
    CachedPlan *plan = NULL;
    Status failure = variant_add_plan(cache, pending->variant, plan_account_of(cache, pending->claim.client),
                                      result, &plan);
    if (failure) {
        note_failure(pending, failure);
        status_free(failure);
    } else {
        log_info("planned %s in %.2f s: %d kernels compiled, %d from the cache",
                 pending->variant->function->signature.name,
                 (double)(clock_now() - pending->started_at) / SECOND, (int)result->counts.kernels_compiled,
                 (int)result->counts.cache_hits);
        overtake_others(pending, plan->program);
    }
    wake_waiters(pending);
    free_pending(pending);
    if (plan)
        plan_cache_release(cache, plan);
}

/* ---- In the background ---- */

static bool has_room_in_background(const PlanCache *cache, const PlanQuery *query)
{
    int all = 0, own = 0;
    const PendingPlan *pending;
    TAILQ_FOREACH(pending, &cache->background, background_link)
    {
        if (hash_equal(pending->variant->key, query->variant))
            return false;
        all++;
        own += pending->claim.client == query->client;
    }
    return all < MAX_BACKGROUND && own < MAX_BACKGROUND_OF_CLIENT;
}

void plan_cache_prepare(PlanCache *cache, PlanQuery *query)
{
    if (plan_cache_find(cache, query)) {
        plan_cache_release(cache, query->plan);
        query->plan = NULL;
        return;
    }
    if (query->function->retired || !has_room_in_background(cache, query))
        return;
    Hash request = hash_request(query);
    Status failure = plan_account_recall_failure(plan_account_of(cache, query->client), request);
    if (!failure)
        start_pending(cache, query, request, true);
    status_free(failure);
}

void pending_stop_background(PlanCache *cache, bool all)
{
    for (PendingPlan *pending = TAILQ_FIRST(&cache->background), *next; pending; pending = next) {
        next = TAILQ_NEXT(pending, background_link);
        if (pending->compilation && TAILQ_EMPTY(&pending->waiters) &&
            (all || pending->variant->function->retired))
            free_pending(pending);
    }
}
