#include "backends/worker/executor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "backends/worker/paused_runs.h"
#include "backends/worker/run.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/huge_pages.h"

typedef struct {
    uint64_t id, used_at, uses;
    SharedMemory memory;
} MappedRegion;

struct Executor {
    DeviceContext context;
    Store store;
    KeptBuffers kept;
    PausedRuns paused;
    LoadedPlan *plans; /* the most recently used first */
    MappedRegion regions[2 * MAX_IDLE_REGIONS];
    uint64_t runs;
};

Status executor_open(DeviceInfo *device, const WorkerFlags *flags, Executor **out_executor)
{
    Executor *executor = calloc(1, sizeof *executor);
    if (!executor)
        return status_from_errno(ENOMEM, "cannot open the device");
    executor->store.context = executor->kept.context = executor->paused.context = &executor->context;
    Status status = context_open(device, flags, &executor->context);
    if (status)
        free(executor);
    else
        *out_executor = executor;
    return status;
}

static void add_plan(Executor *executor, LoadedPlan *loaded)
{
    loaded->next = executor->plans;
    executor->plans = loaded;
}

/* NULL if it is not there. */
static LoadedPlan *remove_plan(Executor *executor, uint64_t id)
{
    LoadedPlan **link = &executor->plans;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    LoadedPlan *loaded = *link;
    if (loaded)
        *link = loaded->next;
    return loaded;
}

/* Says whether it was there. */
static bool forget_plan(Executor *executor, uint64_t id)
{
    LoadedPlan *loaded = remove_plan(executor, id);
    if (!loaded)
        return false;
    paused_runs_abandon_plan(&executor->paused, loaded);
    loaded_plan_destroy(&executor->store, loaded);
    return true;
}

/* The workspace and the idle memory go too, since they may have been sized for this plan. */
static void drop_plan(Executor *executor, uint64_t id)
{
    if (forget_plan(executor, id))
        context_shrink(&executor->context);
}

/* An earlier load of the plan goes only afterwards, so what that had prepared is not made again. */
static Status load_plan(Executor *executor, const WorkerCommand *command, WorkerReply *reply)
{
    LoadedPlan *loaded;
    TRY(loaded_plan_create(&executor->store, &command->load, &loaded));
    forget_plan(executor, command->plan);
    loaded->id = command->plan;
    add_plan(executor, loaded);
    reply->paused_at = loaded->is_unfinished;
    return OK;
}

/* Finds the region's mapping, or makes one in place of the least recently used. */
static Status map_region(Executor *executor, const Region *region, const SharedMemory **out_memory)
{
    MappedRegion *chosen = &executor->regions[0];
    for (int i = 1; i < COUNT_OF(executor->regions) && chosen->id != region->id; i++)
        if (executor->regions[i].id == region->id || executor->regions[i].used_at < chosen->used_at)
            chosen = &executor->regions[i];
    if (chosen->id != region->id || !chosen->memory.data) {
        shared_memory_close(&chosen->memory);
        TRY(shared_memory_map(region->memory.file, true, &chosen->memory));
        chosen->uses = 0;
    }
    /* It costs a copy, which a region that serves only one request would never repay. */
    if (++chosen->uses == 2 && executor->context.backend->shares_host_memory)
        huge_pages_gather(&chosen->memory);
    chosen->id = region->id;
    chosen->used_at = ++executor->runs;
    *out_memory = &chosen->memory;
    return OK;
}

static Status run_part(Executor *executor, Arena *arena, LoadedPlan *loaded, const RunCommand *run,
                       WorkerReply *reply)
{
    const SharedMemory *region;
    TRY(map_region(executor, run->region, &region));
    return run_plan(arena, &executor->kept, loaded, run, region, reply);
}

static Status run_command(Executor *executor, Arena *arena, const WorkerCommand *command, WorkerReply *reply)
{
    const RunCommand *run = &command->run;
    LoadedPlan *loaded = remove_plan(executor, command->plan);
    if (loaded)
        add_plan(executor, loaded);
    if (run->first > 0)
        TRY(paused_runs_resume(&executor->paused, loaded, run));
    else
        paused_runs_abandon(&executor->paused, run->priority);
    if (!loaded || loaded->is_unfinished)
        return status_error(STATUS_INTERNAL, "plan %" PRIu64 " is not loaded", command->plan);

    Status status = run_part(executor, arena, loaded, run, reply);
    if (status)
        reply->paused_at = 0;
    int next_launch = reply->paused_at ? reply->paused_at : run->last;
    if (!status && next_launch < loaded->plan->launches.count)
        paused_runs_add(&executor->paused, loaded, run, next_launch);
    else
        loaded_plan_unstage(&executor->context, loaded, run->priority);
    return status;
}

static Status copy_command(Executor *executor, const CopyCommand *command)
{
    const SharedMemory *region;
    TRY(map_region(executor, command->region, &region));
    return kept_buffers_copy(&executor->kept, command, region);
}

static void free_command(Executor *executor, const FreeCommand *command)
{
    for (int i = 0; i < command->count; i++)
        kept_buffers_free(&executor->kept, command->ids[i]);
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++)
        if (command->paused_runs >> priority & 1)
            paused_runs_abandon(&executor->paused, priority);
}

static WorkerReply attempt(Executor *executor, Arena *arena, const WorkerCommand *command)
{
    WorkerReply reply = {0};
    switch (command->kind) {
    case COMMAND_LOAD: reply.status = load_plan(executor, command, &reply); break;
    case COMMAND_RUN: reply.status = run_command(executor, arena, command, &reply); break;
    case COMMAND_COPY: reply.status = copy_command(executor, &command->copy); break;
    case COMMAND_FREE: free_command(executor, &command->free); break;
    case COMMAND_DROP: drop_plan(executor, command->plan); break;
    }
    return reply;
}

/* What we hold only for speed may be what the driver lacks, whether for a buffer, a kernel or a launch. Next
 * goes a paused run, which can start again. If that is not enough, the daemon drops other plans and asks
 * again. */
static bool make_room(Executor *executor, const WorkerCommand *command, int attempts)
{
    bool continues_a_run = command->kind == COMMAND_RUN && command->run.first > 0;
    if (continues_a_run)
        return false;
    if (attempts == 1 && context_shrink(&executor->context))
        return true;
    if (!paused_runs_abandon_least_urgent(&executor->paused))
        return false;
    context_shrink(&executor->context);
    return true;
}

WorkerReply executor_execute(Executor *executor, Arena *arena, const WorkerCommand *command)
{
    int64_t began = clock_now();
    WorkerReply reply = attempt(executor, arena, command);
    for (int attempts = 1;
         status_code(reply.status) == STATUS_RESOURCE_EXHAUSTED && make_room(executor, command, attempts);
         attempts++) {
        status_free(reply.status);
        reply = attempt(executor, arena, command);
    }
    if (executor->context.backend->rest && status_code(reply.status) != STATUS_DATA_LOSS)
        executor->context.backend->rest(executor->context.device);
    reply.held_time = clock_now() - began;
    reply.memory_used = executor->context.memory_used;
    return reply;
}

int64_t executor_memory_outside(const Executor *executor)
{
    const DeviceContext *context = &executor->context;
    int64_t taken = context->backend->memory_taken ? context->backend->memory_taken(context->device) : -1;
    if (taken < 0)
        return -1;
    return taken > context->pool.held_bytes ? taken - context->pool.held_bytes : 0;
}

void executor_close(Executor *executor)
{
    while (executor->plans)
        drop_plan(executor, executor->plans->id);
    for (int i = 0; i < COUNT_OF(executor->regions); i++)
        shared_memory_close(&executor->regions[i].memory);
    kept_buffers_free_all(&executor->kept);
    context_close(&executor->context);
    free(executor);
}
