#include "daemon/cache/hot_shapes.h"

#include <stdio.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/cache/variant.h"
#include "daemon/owned.h"

enum {
    COUNTED_SHAPES = 32,
    MOST_OF_FUNCTION = 4,
    MOST_OF_CLIENT = 16,
    LEAST_RUNS = 2 * TRIAL_RUNS,
    LEAST_KERNELS = 10, /* a compile of fewer costs hardly less */
    SPARE_WEIGHT_BYTES = 1 << 20,
};

#define COLD_AFTER (600 * SECOND)

typedef struct HotShapes {
    Arena arena;
    int count; /* 0 if the plan cannot be specialised */
    HotShape *items;
} HotShapes;

static const Plan *plan_of(const CachedPlan *cached)
{
    return cached->program->segments.items[0].plan;
}

static Function *function_of(const HotShape *shape)
{
    return shape->general->variant->function;
}

/* ---- Giving up ---- */

static bool is_listed(const HotShape *shape)
{
    return shape->state != SHAPE_COUNTING && shape->state != SHAPE_REFUSED;
}

static void start_again(HotShape *shape, ShapeState state)
{
    CachedPlan *plan = shape->plan;
    if (is_listed(shape))
        TAILQ_REMOVE(&shape->cache->hot_shapes, shape, link);
    if (shape->compilation)
        compile_pool_cancel(shape->compilation);
    preload_end(&shape->preload);
    *shape = (HotShape){shape->cache, shape->general, shape->key, state, .used_at = shape->used_at};
    if (plan) {
        plan->cleared = true;
        plan_cache_release(shape->cache, plan);
    }
}

void hot_shape_refuse(HotShape *shape, const char *reason)
{
    log_info("%s keeps its general plan: %s", shape->label, reason);
    start_again(shape, SHAPE_REFUSED);
}

void hot_shapes_free(HotShapes *shapes)
{
    if (!shapes)
        return;
    for (int i = 0; i < shapes->count; i++)
        start_again(&shapes->items[i], SHAPE_REFUSED);
    owned_free(shapes);
}

/* ---- Finding a shape ---- */

static bool can_be_specialised(const PlanQuery *query)
{
    const CompileRequest *request = &query->task.request;
    if (query->plan->program->segments.count > 1 || request->op_by_op || request->no_automatic_schedule)
        return false;
    const Plan *plan = plan_of(query->plan);
    FOR_EACH (kernel, plan->kernels)
        if (kernel->is_hand_written)
            return false;
    FOR_EACH (size, plan->sizes)
        if (size->op == SIZE_INPUT_AXIS)
            return true;
    return false;
}

static HotShapes *create_shapes(PlanCache *cache, const PlanQuery *query)
{
    HotShapes *shapes = NEW_OWNED(HotShapes);
    shapes->count = can_be_specialised(query) ? COUNTED_SHAPES : 0;
    shapes->items = NEW_ARRAY(&shapes->arena, HotShape, shapes->count);
    for (int i = 0; i < shapes->count; i++)
        shapes->items[i] = (HotShape){.cache = cache, .general = query->plan};
    return shapes;
}

/* Two shapes with one key only share a count, since a plan is bound to each request that takes it. */
static uint64_t key_of(const FunctionCall *call)
{
    const uint64_t stir = 0x9e3779b97f4a7c15U;
    uint64_t key = stir;
    for (int i = 0; i < call->input_count; i++)
        for (int axis = 0; axis < call->inputs[i].rank; axis++)
            key = (key ^ key >> 32 ^ (uint64_t)call->inputs[i].shape[axis]) * stir;
    return key | 1;
}

/* A new shape takes the place of the least recently used of those that have no plan. */
HotShape *hot_shape_of(PlanCache *cache, const PlanQuery *query)
{
    if (!query->plan->hot_shapes)
        query->plan->hot_shapes = create_shapes(cache, query);
    const HotShapes *shapes = query->plan->hot_shapes;
    uint64_t key = key_of(&query->task.request.call);
    HotShape *stalest = NULL;
    for (HotShape *shape = shapes->items; shape < shapes->items + shapes->count; shape++) {
        if (shape->key == key)
            return shape;
        if (!is_listed(shape) && (!stalest || shape->used_at < stalest->used_at))
            stalest = shape;
    }
    if (stalest)
        *stalest = (HotShape){.cache = cache, .general = query->plan, .key = key};
    return stalest;
}

CachedPlan *hot_shape_choose(const HotShape *shape)
{
    return shape->state == SHAPE_ON_TRIAL && !trial_wants_specialised(&shape->trial) ? NULL : shape->plan;
}

/* ---- Compiling ---- */

/* Between them, a function's specialised plans may at most double its weights. */
static bool has_room_for_weights(const HotShape *shape)
{
    int64_t room = plan_unshared_weight_bytes(plan_of(shape->general), NULL);
    for (const HotShape *other = TAILQ_FIRST(&shape->cache->hot_shapes); other;
         other = TAILQ_NEXT(other, link))
        if (function_of(other) == function_of(shape))
            room -= other->own_weights;
    return room >= -SPARE_WEIGHT_BYTES;
}

/* The plan goes in a variant of its own, where no query looks. */
static Status take_plan(HotShape *shape, TaskResult *result)
{
    PlanCache *cache = shape->cache;
    PlanQuery apart = {.function = function_of(shape),
                       .variant = hash_extend_string(shape->general->variant->key, "specialised")};
    Variant *variant = variant_acquire(cache, &apart);
    Status failure =
        variant_add_plan(cache, variant, plan_account_of(cache, shape->client), result, &shape->plan);
    variant_release(cache, variant);
    TRY(failure);
    shape->own_weights = plan_unshared_weight_bytes(plan_of(shape->plan), plan_of(shape->general));
    if (!has_room_for_weights(shape))
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a specialised one would need the weights once more");
    return OK;
}

static void on_compiled(void *owner, TaskResult *result)
{
    HotShape *shape = owner;
    shape->compilation = NULL;
    shape->state = SHAPE_ON_TRIAL;
    Status failure = take_plan(shape, result);
    if (failure)
        hot_shape_refuse(shape, status_message(failure));
    status_free(failure);
}

static void write_label(HotShape *shape, const PlanQuery *query)
{
    const FunctionCall *call = &query->task.request.call;
    Text label = {.arena = query->arena};
    text_format(&label, "%s(", query->function->signature.name);
    for (int i = 0; i < call->input_count && label.length < sizeof shape->label; i++) {
        text_format(&label, "%s", i ? ", " : "");
        tensor_print_type(&label, &call->inputs[i]);
    }
    snprintf(shape->label, sizeof shape->label, "%s)", text_string(&label));
}

static void start_compile(HotShape *shape, const PlanQuery *query)
{
    CompileTask task = query->task;
    task.request.fixes_sizes = true;
    CompileClaim claim = {query->client, PRIORITY_LOW, .is_background = true};
    shape->compilation = compile_pool_submit(shape->cache->pool, &task, claim, on_compiled, shape);
    shape->state = SHAPE_COMPILING;
    shape->client = query->client;
    write_label(shape, query);
    TAILQ_INSERT_TAIL(&shape->cache->hot_shapes, shape, link);
}

static HotShape *find_cold(const PlanCache *cache, int64_t now)
{
    HotShape *shape = TAILQ_FIRST(&cache->hot_shapes);
    while (shape && now - shape->used_at < COLD_AFTER)
        shape = TAILQ_NEXT(shape, link);
    return shape;
}

/* One compile at a time, so that plans for batches never wait behind a row of these. */
static bool has_room_for_plan(PlanCache *cache, const PlanQuery *query)
{
    for (HotShape *cold; (cold = find_cold(cache, clock_now()));)
        start_again(cold, SHAPE_COUNTING);
    int of_function = 0, of_client = 0;
    for (const HotShape *other = TAILQ_FIRST(&cache->hot_shapes); other; other = TAILQ_NEXT(other, link)) {
        if (other->state == SHAPE_COMPILING)
            return false;
        of_function += function_of(other) == query->function;
        of_client += other->client == query->client;
    }
    return of_function < MOST_OF_FUNCTION && of_client < MOST_OF_CLIENT;
}

/* ---- Counting runs ---- */

/* What a compile costs goes by its kernels. */
static bool repays_a_compile(const HotShape *shape)
{
    int kernels = plan_of(shape->general)->kernels.count;
    int64_t time_per_kernel = shape->device_time / (kernels > LEAST_KERNELS ? kernels : LEAST_KERNELS);
    return shape->runs >= LEAST_RUNS && time_per_kernel >= shape->cache->pool->config->specialise_after;
}

static void judge(HotShape *shape)
{
    int64_t general = trial_median(&shape->trial, false), specialised = trial_median(&shape->trial, true);
    char times[80];
    snprintf(times, sizeof times, "%.3g ms specialised, %.3g ms general", (double)specialised / MILLISECOND,
             (double)general / MILLISECOND);
    if (specialised > general) {
        hot_shape_refuse(shape, times);
        return;
    }
    shape->state = SHAPE_SPECIALISED;
    log_info("%s has a plan of its own: %s", shape->label, times);
}

void hot_shape_note_run(HotShape *shape, const PlanQuery *query, const CachedPlan *plan, int64_t time)
{
    shape->used_at = clock_now();
    shape->device_time += time;
    shape->runs++;
    if (shape->state == SHAPE_ON_TRIAL) {
        trial_note(&shape->trial, plan == shape->plan, time);
        if (trial_is_over(&shape->trial))
            judge(shape);
    } else if (shape->state == SHAPE_COUNTING && repays_a_compile(shape) && !query->function->retired &&
               has_room_for_plan(shape->cache, query)) {
        start_compile(shape, query);
    }
}
