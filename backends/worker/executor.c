#include "backends/worker/executor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "backends/worker/run.h"
#include "common/clock.h"
#include "common/file.h"

typedef struct {
    uint64_t id, used_at;
    SharedMemory memory;
} MappedRegion;

struct Executor {
    DeviceContext context;
    Store store;
    KeptBuffers kept;
    LoadedPlan *plans;      /* the most recently used first */
    LoadedPlan *unfinished; /* whose run has more parts to come, and so still needs the workspace */
    MappedRegion regions[2 * MAX_IDLE_REGIONS];
    uint64_t runs;
};

Status executor_open(DeviceInfo *device, const atomic_bool *stop, Executor **out_executor)
{
    Executor *executor = calloc(1, sizeof *executor);
    if (!executor)
        return status_from_errno(ENOMEM, "cannot open the device");
    executor->store.context = executor->kept.context = &executor->context;
    Status status = context_open(device, stop, &executor->context);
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

static void end_run(Executor *executor)
{
    if (executor->unfinished)
        loaded_plan_unstage(&executor->context, executor->unfinished);
    executor->unfinished = NULL;
}

/* The workspace and the idle memory go too, since they may have been sized for this plan. */
static void drop_plan(Executor *executor, uint64_t id)
{
    LoadedPlan *loaded = remove_plan(executor, id);
    if (!loaded)
        return;
    end_run(executor);
    loaded_plan_destroy(&executor->store, loaded);
    context_shrink(&executor->context);
}

static Status load_plan(Executor *executor, uint64_t id, const LoadCommand *command)
{
    drop_plan(executor, id);
    end_run(executor);
    LoadedPlan *loaded;
    TRY(loaded_plan_create(&executor->store, command, &loaded));
    loaded->id = id;
    add_plan(executor, loaded);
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
    }
    chosen->id = region->id;
    chosen->used_at = ++executor->runs;
    *out_memory = &chosen->memory;
    return OK;
}

static Status run_command(Executor *executor, Arena *arena, const WorkerCommand *command, WorkerReply *reply)
{
    LoadedPlan *loaded = remove_plan(executor, command->plan);
    if (!loaded)
        return status_error(STATUS_INTERNAL, "plan %" PRIu64 " is not loaded", command->plan);
    add_plan(executor, loaded);
    if (command->run.first == 0)
        end_run(executor);
    else if (executor->unfinished != loaded)
        return status_error(STATUS_ABORTED, "the run to be continued has lost its slab");

    const SharedMemory *region;
    TRY(map_region(executor, command->run.region, &region));
    Status status = run_plan(arena, &executor->kept, loaded, &command->run, region, reply);
    executor->unfinished = loaded;
    if (status || command->run.last == loaded->plan->launches.count)
        end_run(executor);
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
}

static WorkerReply attempt(Executor *executor, Arena *arena, const WorkerCommand *command)
{
    WorkerReply reply = {0};
    switch (command->kind) {
    case COMMAND_LOAD: reply.status = load_plan(executor, command->plan, &command->load); break;
    case COMMAND_RUN: reply.status = run_command(executor, arena, command, &reply); break;
    case COMMAND_COPY: reply.status = copy_command(executor, &command->copy); break;
    case COMMAND_FREE: free_command(executor, &command->free); break;
    case COMMAND_DROP: drop_plan(executor, command->plan); break;
    }
    return reply;
}

/* What we hold only for speed may be what the driver lacks, whether for a buffer, a kernel or a launch. If
 * that is not enough, the daemon drops other plans and asks again. */
static bool make_room(Executor *executor, const WorkerCommand *command)
{
    bool continues_a_run = command->kind == COMMAND_RUN && command->run.first > 0;
    if (continues_a_run)
        return false;
    end_run(executor);
    return context_shrink(&executor->context);
}

WorkerReply executor_execute(Executor *executor, Arena *arena, const WorkerCommand *command)
{
    int64_t began = clock_now();
    WorkerReply reply = attempt(executor, arena, command);
    if (status_code(reply.status) == STATUS_RESOURCE_EXHAUSTED && make_room(executor, command)) {
        status_free(reply.status);
        reply = attempt(executor, arena, command);
    }
    if (executor->context.backend->rest && status_code(reply.status) != STATUS_DATA_LOSS)
        executor->context.backend->rest(executor->context.device);
    reply.held_time = clock_now() - began;
    reply.memory_used = executor->context.memory_used;
    return reply;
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
