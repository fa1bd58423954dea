#include "backends/worker/loaded_plan.h"

#include <inttypes.h>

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
    loaded->addresses = NEW_ARRAY(arena, void *, plan->buffers.count);
    loaded->argument_buffers = NEW_ARRAY(arena, DeviceAddress, arguments);
    loaded->argument_sizes = NEW_ARRAY(arena, int64_t, arguments);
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

int64_t loaded_plan_scratch_bytes(const DeviceContext *context, const PlanLaunches *launches,
                                  const int64_t *sizes)
{
    int64_t most = 0, total;
    FOR_EACH (launch, *launches)
        if (buffer_align(sizes[launch->scratch_bytes]) > most)
            most = buffer_align(sizes[launch->scratch_bytes]);
    return __builtin_mul_overflow(most, context->threads, &total) ? INT64_MAX : total;
}

Status loaded_plan_launch(DeviceContext *context, LoadedPlan *loaded, const PlanLaunch *launch,
                          const int64_t *sizes, void *scratch)
{
    DeviceLaunch bound = {
        .kernel = loaded->kernels[launch->kernel]->kernel,
        .buffers = loaded->argument_buffers,
        .sizes = loaded->argument_sizes,
        .tasks = sizes[launch->tasks],
        .scratch = {scratch, 0},
        .buffer_count = launch->buffers.count,
        .size_count = launch->sizes.count,
        .tag = 1,
        .scratch_stride = buffer_align(sizes[launch->scratch_bytes]),
        .stop = context->stop,
    };
    for (int i = 0; i < launch->buffers.count; i++) {
        int32_t buffer = launch->buffers.items[i];
        loaded->argument_buffers[i] = (DeviceAddress){loaded->addresses[buffer], 0};
        bound.bytes += sizes[loaded->plan->buffers.items[buffer].bytes];
    }
    for (int i = 0; i < launch->sizes.count; i++)
        loaded->argument_sizes[i] = sizes[launch->sizes.items[i]];

    GpuFault found;
    TRY(status_context(context->backend->launch(context->device, &bound), "%s", launch->stage));
    TRY(context->backend->wait(context->device, &found));
    if (!found.tag)
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT,
                        "%s: the index %" PRId64 " is out of range for an axis of size %" PRId64,
                        launch->stage, found.fault.index, found.fault.size);
}
