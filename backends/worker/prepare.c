/* Only what the store lacks is made. What serves only to make something else is temporary, and the function's
 * bytes are mapped only meanwhile, so that a worker ends up holding each weight once: packed, or copied. */
#include "backends/worker/prepare.h"

#include <string.h>

typedef enum { UNUSED, KEPT, TEMPORARY, READ_IN_PLACE } Use;

typedef struct {
    Arena arena;
    Store *store;
    LoadedPlan *loaded;
    const Plan *plan;
    Hash function;
    SharedMemory source;
    int64_t *sizes;
    Use *uses;    /* for each buffer */
    bool *to_run; /* for each prepare launch */
    Held **temporaries;
} Preparation;

static bool is_constant(const PlanBuffer *buffer)
{
    return buffer->home == BUFFER_SOURCE || buffer->home == BUFFER_LITERAL || buffer->home == BUFFER_PREPARED;
}

/* The source or the literals, whichever the buffer lies in. */
static Bytes origin_of(const Preparation *preparation, const PlanBuffer *buffer)
{
    if (buffer->home == BUFFER_SOURCE)
        return (Bytes){preparation->source.data, preparation->source.size};
    return (Bytes){preparation->plan->literals, preparation->plan->literals_size};
}

static Bytes contents_of(const Preparation *preparation, const PlanBuffer *buffer)
{
    const char *origin = origin_of(preparation, buffer).data;
    return (Bytes){origin ? origin + buffer->index : "", (size_t)preparation->sizes[buffer->bytes]};
}

static Status check_extents(const Preparation *preparation)
{
    FOR_EACH (buffer, preparation->plan->buffers) {
        if (buffer->home != BUFFER_SOURCE && buffer->home != BUFFER_LITERAL)
            continue;
        int64_t room = (int64_t)origin_of(preparation, buffer).size;
        if (!buffer_fits(buffer->index, preparation->sizes[buffer->bytes], room))
            return status_error(STATUS_INTERNAL, "a constant lies outside the bytes that should hold it");
    }
    return OK;
}

static Hash key_of(const Preparation *preparation, const PlanBuffer *buffer)
{
    Hash key = hash_extend(preparation->function, &buffer->home, sizeof buffer->home);
    if (buffer->home == BUFFER_PREPARED)
        return hash_extend(key, &buffer->key, sizeof buffer->key);
    Bytes contents = contents_of(preparation, buffer);
    if (buffer->home == BUFFER_LITERAL)
        return hash_extend(key, contents.data, contents.size);
    int64_t extent[] = {buffer->index, (int64_t)contents.size};
    return hash_extend(key, extent, sizeof extent);
}

/* Walks back from what runs read, as far as buffers that the store has. */
static void find_uses(Preparation *preparation)
{
    const Plan *plan = preparation->plan;
    Use *uses = preparation->uses;
    FOR_EACH (launch, plan->launches)
        FOR_EACH (id, launch->buffers)
            if (is_constant(&plan->buffers.items[*id]))
                uses[*id] = KEPT;
    for (int i = plan->prepare.count - 1; i >= 0; i--) {
        const PlanLaunch *launch = &plan->prepare.items[i];
        int32_t result = launch->buffers.items[0];
        preparation->to_run[i] =
            uses[result] != UNUSED &&
            !store_find(preparation->store, key_of(preparation, &plan->buffers.items[result]));
        FOR_EACH (id, launch->buffers)
            if (preparation->to_run[i] && uses[*id] == UNUSED)
                uses[*id] = plan->buffers.items[*id].home == BUFFER_SOURCE ? READ_IN_PLACE : TEMPORARY;
    }
}

/* Holds every buffer with that use, and copies in those that need no launch. */
static Status hold_buffers(Preparation *preparation, Use use, Held **held)
{
    const Plan *plan = preparation->plan;
    LIST(ConstantRequest) requests = {0};
    for (int i = 0; i < plan->buffers.count; i++) {
        const PlanBuffer *buffer = &plan->buffers.items[i];
        if (preparation->uses[i] == use)
            LIST_PUSH(
                &preparation->arena, requests,
                (ConstantRequest){key_of(preparation, buffer), preparation->sizes[buffer->bytes], &held[i]});
    }
    TRY(store_hold_constants(preparation->store, requests.items, requests.count));

    for (int i = 0; i < plan->buffers.count; i++) {
        const PlanBuffer *buffer = &plan->buffers.items[i];
        if (!held[i])
            continue;
        preparation->loaded->addresses[i] = held[i]->data;
        if (buffer->home != BUFFER_PREPARED && !held[i]->filled) {
            Bytes contents = contents_of(preparation, buffer);
            memcpy(held[i]->data, contents.data, contents.size);
            held[i]->filled = true;
        }
    }
    return OK;
}

static Status run_launches(Preparation *preparation)
{
    const Plan *plan = preparation->plan;
    DeviceContext *context = preparation->store->context;
    for (int i = 0; i < plan->buffers.count; i++)
        if (preparation->uses[i] == READ_IN_PLACE)
            preparation->loaded->addresses[i] =
                (void *)contents_of(preparation, &plan->buffers.items[i]).data;
    TRY(context_reserve(context, loaded_plan_scratch_bytes(context, &plan->prepare, preparation->sizes), 0));
    for (int i = 0; i < plan->prepare.count; i++)
        if (preparation->to_run[i])
            TRY(loaded_plan_launch(context, preparation->loaded, &plan->prepare.items[i], preparation->sizes,
                                   context->workspace.data));
    return OK;
}

static Status prepare(Preparation *preparation, int source)
{
    if (source >= 0)
        TRY(shared_memory_map(source, false, &preparation->source));
    plan_evaluate(preparation->plan, NULL, preparation->sizes);
    TRY(check_extents(preparation));
    find_uses(preparation);
    TRY(hold_buffers(preparation, KEPT, preparation->loaded->constants));
    TRY(hold_buffers(preparation, TEMPORARY, preparation->temporaries));
    return run_launches(preparation);
}

/* If this fails, the plan is destroyed, and with it every buffer that it left half made. */
Status prepare_constants(Store *store, const LoadCommand *command, LoadedPlan *loaded)
{
    const Plan *plan = loaded->plan;
    Preparation preparation = {.store = store, .loaded = loaded, .plan = plan, .function = command->function};
    Arena *arena = &preparation.arena;
    preparation.sizes = NEW_ARRAY(arena, int64_t, plan->sizes.count);
    preparation.uses = NEW_ARRAY(arena, Use, plan->buffers.count);
    preparation.to_run = NEW_ARRAY(arena, bool, plan->prepare.count);
    preparation.temporaries = NEW_ARRAY(arena, Held *, plan->buffers.count);

    Status status = prepare(&preparation, command->source);
    for (int i = 0; i < plan->buffers.count; i++)
        store_release(store, preparation.temporaries[i]);
    shared_memory_close(&preparation.source);
    arena_free(arena);
    return status;
}
