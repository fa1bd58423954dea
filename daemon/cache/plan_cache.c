/* Holds plans, and finds them. */
#include "common/clock.h"
#include "daemon/cache/hot_shapes.h"
#include "daemon/cache/variant.h"
#include "daemon/compile/program_bytes.h"
#include "daemon/owned.h"

enum { MAX_PLANS = 256, MAX_PLAN_BYTES = 256 << 20 };

/* ---- Variants ---- */

static int bucket_of(Hash hash)
{
    return (hash.bytes[0] | hash.bytes[1] << 8) % PLAN_BUCKETS;
}

/* Where it is, or else where it belongs. */
static Variant **place_of(PlanCache *cache, Hash key)
{
    Variant **place = &cache->variants[bucket_of(key)];
    while (*place && !hash_equal((*place)->key, key))
        place = &(*place)->next;
    return place;
}

Variant *variant_acquire(PlanCache *cache, const PlanQuery *query)
{
    Variant **place = place_of(cache, query->variant);
    if (!*place) {
        Variant *variant = *place = NEW_OWNED(Variant);
        variant->function = function_retain(query->function);
        variant->key = query->variant;
        TAILQ_INIT(&variant->plans);
        TAILQ_INIT(&variant->pending);
    }
    (*place)->references++;
    return *place;
}

void variant_release(PlanCache *cache, Variant *variant)
{
    if (--variant->references > 0)
        return;
    *place_of(cache, variant->key) = variant->next;
    function_release(variant->function);
    owned_free(variant);
}

Hash variant_hash_shapes(const PlanQuery *query)
{
    const FunctionCall *call = &query->task.request.call;
    Text shapes = {.arena = query->arena};
    for (int i = 0; i < call->input_count; i++)
        for (int axis = 0; axis < call->inputs[i].rank; axis++)
            bytes_put_integer(&shapes, call->inputs[i].shape[axis]);
    return hash_extend(query->variant, text_string(&shapes), shapes.length);
}

/* ---- Holding plans ---- */

/* The fraction of the cache that a client holds, by whichever bound it is nearer to. */
static double load_of(const PlanAccount *account)
{
    double count = (double)account->plan_count / MAX_PLANS, bytes = (double)account->bytes / MAX_PLAN_BYTES;
    return count > bytes ? count : bytes;
}

static void set_holder(CachedPlan *plan, PlanAccount *holder)
{
    if (plan->holder) {
        plan->holder->plan_count--;
        plan->holder->bytes -= plan->arena.bytes;
    }
    plan->holder = holder;
    if (holder) {
        holder->plan_count++;
        holder->bytes += plan->arena.bytes;
    }
}

Status variant_add_plan(PlanCache *cache, Variant *variant, PlanAccount *holder, TaskResult *result,
                        CachedPlan **out_plan)
{
    Program *program;
    TRY(task_result_take_status(result));
    TRY(program_decode(&result->arena, result->output, &program));

    CachedPlan *plan = *out_plan = NEW(&result->arena, CachedPlan);
    plan->id = cache->last_id + 1;
    plan->program = program;
    cache->last_id += (uint64_t)program->segments.count;
    cache->plans_compiled++;
    plan->arena = result->arena;
    result->arena = (Arena){0};
    plan->variant = variant;
    plan->users = 1;
    variant->references++;
    TAILQ_INSERT_TAIL(&variant->plans, plan, variant_link);
    TAILQ_INSERT_TAIL(&cache->plans, plan, link);
    cache->plan_count++;
    cache->bytes += plan->arena.bytes;
    set_holder(plan, holder);
    return OK;
}

static void free_plan(PlanCache *cache, CachedPlan *plan)
{
    for (int i = 0; i < PLAN_BUCKETS; i++)
        if (cache->hints[i] == plan)
            cache->hints[i] = NULL;
    set_holder(plan, NULL);
    TAILQ_REMOVE(&plan->variant->plans, plan, variant_link);
    TAILQ_REMOVE(&cache->plans, plan, link);
    cache->plan_count--;
    cache->bytes -= plan->arena.bytes;
    for (int i = 0; i < plan->program->segments.count; i++)
        fleet_drop_plan(cache->fleet, plan->id + (uint64_t)i);
    hot_shapes_free(plan->hot_shapes);
    variant_release(cache, plan->variant);
    owned_free(plan);
}

static bool is_obsolete(const CachedPlan *plan)
{
    return plan->cleared || plan->variant->function->retired;
}

static bool is_overfull(const PlanCache *cache)
{
    return cache->plan_count > MAX_PLANS || cache->bytes > MAX_PLAN_BYTES;
}

static bool goes_before(const CachedPlan *a, const CachedPlan *b)
{
    double excess = load_of(a->holder) - load_of(b->holder);
    return excess > 0 || (excess == 0 && a->used_at < b->used_at);
}

static CachedPlan *choose_victim(const PlanCache *cache)
{
    CachedPlan *plan, *first = NULL;
    TAILQ_FOREACH(plan, &cache->plans, link)
    {
        if (plan->users > 0)
            continue;
        if (is_obsolete(plan))
            return plan;
        if (!first || goes_before(plan, first))
            first = plan;
    }
    return is_overfull(cache) ? first : NULL;
}

void plan_cache_sweep(PlanCache *cache)
{
    pending_stop_background(cache, false);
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

/* ---- Finding plans ---- */

/* A shared plan counts against whichever of its users holds least, so that it outlives another's flood. */
static void note_user(PlanCache *cache, CachedPlan *plan, const Client *client)
{
    if (plan->holder->client == client)
        return;
    PlanAccount *account = plan_account_of(cache, client);
    if (load_of(account) < load_of(plan->holder))
        set_holder(plan, account);
}

static bool try_plan(PlanCache *cache, CachedPlan *plan, PlanQuery *query)
{
    if (plan->cleared)
        return false;
    if (!query->sizes || query->size_room < plan->program->size_count) {
        query->size_room = plan->program->size_count;
        query->sizes = NEW_ARRAY(query->arena, int64_t, query->size_room);
    }
    if (!program_bind(plan->program, query->task.request.call.inputs, query->sizes))
        return false;
    plan->users++;
    query->plan = plan;
    note_user(cache, plan, query->client);
    return true;
}

static bool search_variant(PlanCache *cache, const Variant *variant, PlanQuery *query)
{
    CachedPlan *plan = TAILQ_FIRST(&variant->plans);
    if (!plan || !TAILQ_NEXT(plan, variant_link))
        return plan && try_plan(cache, plan, query);
    CachedPlan **hint = &cache->hints[bucket_of(variant_hash_shapes(query))];
    if (*hint && (*hint)->variant == variant && try_plan(cache, *hint, query))
        return true;
    while (plan && !try_plan(cache, plan, query))
        plan = TAILQ_NEXT(plan, variant_link);
    if (plan)
        *hint = plan;
    return plan != NULL;
}

bool plan_cache_find(PlanCache *cache, PlanQuery *query)
{
    Text encoded = {.arena = query->arena};
    bytes_put_integer(&encoded, (int64_t)(uintptr_t)query->function);
    task_encode_variant(&encoded, &query->task);
    query->variant = hash_bytes(encoded.data, encoded.length);
    query->sizes = NULL; /* a run may still be reading those of an earlier plan */
    const Variant *variant = *place_of(cache, query->variant);
    return variant && search_variant(cache, variant, query);
}

/* ---- The cache ---- */

void plan_cache_open(PlanCache *cache, CompilePool *pool, Fleet *fleet)
{
    *cache = (PlanCache){.pool = pool, .fleet = fleet};
    TAILQ_INIT(&cache->plans);
    TAILQ_INIT(&cache->background);
    TAILQ_INIT(&cache->hot_shapes);
}

void plan_cache_clear(PlanCache *cache)
{
    pending_stop_background(cache, true);
    CachedPlan *plan;
    TAILQ_FOREACH(plan, &cache->plans, link)
    plan->cleared = true;
    plan_cache_sweep(cache);
    plan_cache_forget_failures(cache);
}

void plan_cache_close(PlanCache *cache)
{
    plan_cache_clear(cache);
    arena_free(&cache->account_arena);
}
