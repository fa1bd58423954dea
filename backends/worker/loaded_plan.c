#include "backends/worker/loaded_plan.h"

#include "backends/executable.h"
#include "backends/worker/prepare.h"

static int most_arguments(const PlanLaunches *launches)
{
    int most = 0;
    FOR_EACH (launch, *launches)
        if (launch->buffers.count + launch->sizes.count > most)
            most = launch->buffers.count + launch->sizes.count;
    return most;
}

/* Gives the plan a copy of the command's bytes to point into, and its tables. */
static Status decode(LoadedPlan *loaded, Bytes encoded, Executable *out_executable)
{
    Arena *arena = &loaded->arena;
    TRY(executable_decode(arena, (Bytes){arena_copy(arena, encoded.data, encoded.size), encoded.size},
                          out_executable));
    const Plan *plan = loaded->plan = out_executable->plan;
    int arguments = most_arguments(&plan->prepare) + most_arguments(&plan->launches);
    loaded->kernels = NEW_ARRAY(arena, Held *, plan->kernels.count);
    loaded->constants = NEW_ARRAY(arena, Held *, plan->buffers.count);
    loaded->addresses = NEW_ARRAY(arena, DeviceAddress, plan->buffers.count);
    loaded->argument_buffers = NEW_ARRAY(arena, DeviceAddress, arguments);
    loaded->argument_sizes = NEW_ARRAY(arena, int64_t, arguments);
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++)
        loaded->states[priority] = (RunState){
            .staged = NEW_ARRAY(arena, DeviceMemory, plan->inputs.count + plan->outputs.count),
            .lap_times = NEW_ARRAY(arena, int64_t, plan->launches.count + 1),
        };
    return OK;
}

static Status load(Store *store, const LoadCommand *command, LoadedPlan *loaded)
{
    Executable executable;
    TRY(decode(loaded, command->executable, &executable));
    for (int i = 0; i < executable.plan->kernels.count; i++)
        TRY(store_hold_kernel(store, executable.plan->kernels.items[i].key, executable.binaries[i],
                              &loaded->kernels[i]));
    return prepare_constants(store, command, loaded);
}

Status loaded_plan_create(Store *store, const LoadCommand *command, LoadedPlan **out_loaded)
{
    Arena arena = {0};
    LoadedPlan *loaded = NEW(&arena, LoadedPlan);
    loaded->arena = arena;
    Status status = load(store, command, loaded);
    if (status)
        loaded_plan_destroy(store, loaded);
    else
        *out_loaded = loaded;
    return status;
}

void loaded_plan_destroy(Store *store, LoadedPlan *loaded)
{
    if (loaded->plan) {
        for (int i = 0; i < loaded->plan->kernels.count; i++)
            store_release(store, loaded->kernels[i]);
        for (int i = 0; i < loaded->plan->buffers.count; i++)
            store_release(store, loaded->constants[i]);
    }
    Arena arena = loaded->arena;
    arena_free(&arena);
}

void loaded_plan_unstage(DeviceContext *context, LoadedPlan *loaded, Priority priority)
{
    for (int i = 0; i < loaded->plan->inputs.count + loaded->plan->outputs.count; i++)
        context_release(context, &loaded->states[priority].staged[i]);
}
