/* Only what the store lacks is made. What serves only to make something else is temporary, and the function's
 * bytes are mapped only meanwhile, so that a worker ends up holding each weight once: packed, or copied. */
#include "backends/worker/prepare.h"

#include "backends/worker/launcher.h"

typedef enum { UNUSED, KEPT, TEMPORARY, READ_FROM_SOURCE } Use;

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

static bool is_made(const Preparation *preparation, const PlanBuffer *buffer)
{
    const Held *held = store_find(preparation->store, key_of(preparation, buffer));
    return held && held->filled;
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
            uses[result] != UNUSED && !is_made(preparation, &plan->buffers.items[result]);
        FOR_EACH (id, launch->buffers)
            if (preparation->to_run[i] && uses[*id] == UNUSED)
                uses[*id] = plan->buffers.items[*id].home == BUFFER_SOURCE ? READ_FROM_SOURCE : TEMPORARY;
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
            LIST_PUSH(&preparation->arena, requests,
                      (ConstantRequest){key_of(preparation, buffer), preparation->sizes[buffer->bytes],
                                        .out_held = &held[i]});
    }
    TRY(store_hold_constants(preparation->store, requests.items, requests.count));

    for (int i = 0; i < plan->buffers.count; i++) {
        const PlanBuffer *buffer = &plan->buffers.items[i];
        if (!held[i])
            continue;
        preparation->loaded->addresses[i] = held[i]->address;
        if (buffer->home != BUFFER_PREPARED && !held[i]->filled) {
            Bytes contents = contents_of(preparation, buffer);
            TRY(context_copy_in(preparation->store->context, held[i]->address, contents.data,
                                (int64_t)contents.size));
            held[i]->filled = true;
        }
    }
    return OK;
}

/* A device that cannot address the source gets a copy for just one launch, so it never holds all twice. */
static Status lend_source(Preparation *preparation, int32_t buffer, DeviceMemory *out_copy)
{
    DeviceContext *context = preparation->store->context;
    Bytes contents = contents_of(preparation, &preparation->plan->buffers.items[buffer]);
    if (context->backend->shares_host_memory) {
        preparation->loaded->addresses[buffer] = (DeviceAddress){(void *)contents.data, 0};
        return OK;
    }
    TRY(context_allocate(context, (int64_t)contents.size, out_copy));
    preparation->loaded->addresses[buffer] = out_copy->address;
    return context_copy_in(context, out_copy->address, contents.data, out_copy->bytes);
}

static Status send_launch(Preparation *preparation, Launcher *launcher, int index)
{
    const PlanLaunch *launch = &preparation->plan->prepare.items[index];
    DeviceMemory *copies = NEW_ARRAY(&preparation->arena, DeviceMemory, launch->buffers.count);
    Status status = OK;
    for (int i = 0; i < launch->buffers.count && !status; i++)
        if (preparation->uses[launch->buffers.items[i]] == READ_FROM_SOURCE)
            status = lend_source(preparation, launch->buffers.items[i], &copies[i]);
    if (!status)
        status = launcher_send(launcher, index);
    for (int i = 0; i < launch->buffers.count; i++)
        context_release(launcher->context, &copies[i]);
    return status;
}

/* NULL unless the launch is to run, and its result will stay. */
static Held *kept_result(const Preparation *preparation, int index)
{
    int32_t result = preparation->plan->prepare.items[index].buffers.items[0];
    return preparation->to_run[index] ? preparation->loaded->constants[result] : NULL;
}

/* It yields only after a result that stays, so each try gets further. */
static Status send_launches(Preparation *preparation, Launcher *launcher, int *out_sent)
{
    for (*out_sent = 0; *out_sent < preparation->plan->prepare.count;) {
        int index = (*out_sent)++;
        if (preparation->to_run[index])
            TRY(send_launch(preparation, launcher, index));
        if (kept_result(preparation, index) && launcher_should_yield(launcher))
            break;
    }
    return OK;
}

static Status run_launches(Preparation *preparation)
{
    const PlanLaunches *launches = &preparation->plan->prepare;
    DeviceContext *context = preparation->store->context;
    Launcher launcher = {context, preparation->loaded, launches, .sizes = preparation->sizes};
    Status status = context_reserve(context, launcher_scratch_bytes(&launcher), 0);
    launcher.scratch = context->workspace.address;
    int sent = 0;
    TRY(launcher_finish(&launcher, status ? status : send_launches(preparation, &launcher, &sent)));
    for (int i = 0; i < launches->count; i++) {
        Held *result = kept_result(preparation, i);
        if (result && i < sent)
            result->filled = true;
        else if (result)
            preparation->loaded->is_unfinished = true;
    }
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
