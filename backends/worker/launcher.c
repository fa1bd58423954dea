#include "backends/worker/launcher.h"

#include <inttypes.h>
#include <string.h>

#include "common/integer.h"

/* A group ends at either limit. Its buffers' bytes stand for how long it will take. */
enum { GROUP_LAUNCHES = 8, GROUP_BYTES = 64 << 20 };

int64_t launcher_scratch_bytes(const Launcher *launcher)
{
    int64_t most = 0;
    FOR_EACH (launch, *launcher->launches)
        if (buffer_align(launcher->sizes[launch->scratch_bytes]) > most)
            most = buffer_align(launcher->sizes[launch->scratch_bytes]);
    return saturating_multiply(most, launcher->context->target.threads);
}

static int64_t bytes_of(const Launcher *launcher, int32_t buffer)
{
    return launcher->sizes[launcher->loaded->plan->buffers.items[buffer].bytes];
}

static DeviceAddress address_of(const Launcher *launcher, int32_t buffer)
{
    return (launcher->inspection ? launcher->inspection->addresses : launcher->loaded->addresses)[buffer];
}

static DeviceLaunch bind_launch(const Launcher *launcher, int index)
{
    const PlanLaunch *launch = &launcher->launches->items[index];
    const int64_t *sizes = launcher->sizes;
    LoadedPlan *loaded = launcher->loaded;
    DeviceLaunch bound = {
        .kernel = loaded->kernels[launch->kernel]->kernel,
        .buffers = loaded->argument_buffers,
        .sizes = loaded->argument_sizes,
        .buffer_count = launch->buffers.count,
        .size_count = launch->sizes.count,
        .tag = index + 1,
        .tasks = sizes[launch->tasks],
        .scratch = launcher->scratch,
        .scratch_stride = buffer_align(sizes[launch->scratch_bytes]),
        .stop = &launcher->context->flags->stop,
    };
    for (int i = 0; i < launch->buffers.count; i++) {
        loaded->argument_buffers[i] = address_of(launcher, launch->buffers.items[i]);
        bound.bytes += bytes_of(launcher, launch->buffers.items[i]);
    }
    for (int i = 0; i < launch->sizes.count; i++)
        loaded->argument_sizes[i] = sizes[launch->sizes.items[i]];
    for (int axis = 0; axis < 3; axis++) {
        bound.grid[axis] = sizes[launch->grid[axis]];
        bound.block[axis] = sizes[launch->block[axis]];
    }
    return bound;
}

/* What a hand-written kernel leaves unwritten must not show another request's data. A CPU's clears its own.
 */
static Status clear_results(const Launcher *launcher, const PlanLaunch *launch)
{
    DeviceContext *context = launcher->context;
    for (int i = 0; i < launch->result_count; i++) {
        int32_t result = launch->buffers.items[i];
        if (bytes_of(launcher, result) > 0)
            TRY(context->backend->fill(context->device, address_of(launcher, result), 0,
                                       bytes_of(launcher, result)));
    }
    return OK;
}

/* At the end of each group it waits for the group before, so the device has this one to go on with. */
static Status keep_pace(Launcher *launcher, int64_t bytes)
{
    DeviceContext *context = launcher->context;
    launcher->group_bytes += bytes;
    if (++launcher->group_launches < GROUP_LAUNCHES && launcher->group_bytes < GROUP_BYTES)
        return OK;
    launcher->group_launches = launcher->group_bytes = 0;
    TRY(context->backend->mark(context->device, (int)(launcher->groups++ % LAUNCHER_MARKS)));
    int earlier = (int)(launcher->groups % LAUNCHER_MARKS);
    int64_t unused;
    return launcher->groups > 1 ? context->backend->elapsed(context->device, earlier, earlier, &unused) : OK;
}

Status launcher_send(Launcher *launcher, int index)
{
    DeviceContext *context = launcher->context;
    const PlanLaunch *launch = &launcher->launches->items[index];
    bool is_gpu = target_is_gpu(&context->target);
    if (atomic_load(&context->flags->stop))
        return status_error(STATUS_CANCELLED, "%s: stopped", launch->stage);
    if (is_gpu && launcher->loaded->plan->kernels.items[launch->kernel].is_hand_written)
        TRY(clear_results(launcher, launch));
    DeviceLaunch bound = bind_launch(launcher, index);
    if (bound.tasks <= 0)
        return OK;
    TRY(status_context(context->backend->launch(context->device, &bound), "%s", launch->stage));
    if (launcher->inspection) {
        TRY(launcher_finish(launcher, OK));
        return inspection_check(launcher->inspection, index);
    }
    return is_gpu ? keep_pace(launcher, bound.bytes) : OK;
}

Status launcher_send_until_yield(Launcher *launcher, int *next, int last)
{
    while (*next < last) {
        TRY(launcher_send(launcher, (*next)++));
        if (launcher_should_yield(launcher))
            break;
    }
    return OK;
}

/* Kernels are shared, and hold no names. So the size of the axis has to tell a launch's indices apart. */
static const char *name_reads(Arena *arena, const Launcher *launcher, const PlanLaunch *launch, int64_t size)
{
    Text reads = {.arena = arena};
    FOR_EACH (index, launch->indices) {
        const char *read = arena_format(arena, "node \"%s\" reads \"%s\"", index->node, index->tensor);
        if (launcher->sizes[index->size] == size && !strstr(text_string(&reads), read))
            text_format(&reads, "%s%s", reads.length ? ", or " : "", read);
    }
    if (reads.length)
        return text_string(&reads);
    return launch->node_name ? arena_format(arena, "node \"%s\"", launch->node_name) : launch->stage;
}

/* The record lies in device memory, where a hand-written kernel may have spoiled it. */
static Status describe_fault(const Launcher *launcher, GpuFault found)
{
    if (found.tag < 1 || found.tag > launcher->launches->count)
        return status_error(STATUS_DATA_LOSS, "a kernel wrote outside its buffers");
    Arena arena = {0};
    const PlanLaunch *launch = &launcher->launches->items[found.tag - 1];
    Status fault = status_error(
        STATUS_INVALID_ARGUMENT, "%s: the index %" PRId64 " is out of range for an axis of size %" PRId64,
        name_reads(&arena, launcher, launch, found.fault.size), found.fault.index, found.fault.size);
    arena_free(&arena);
    return fault;
}

Status launcher_finish(Launcher *launcher, Status so_far)
{
    if (status_code(so_far) == STATUS_DATA_LOSS)
        return so_far;
    DeviceContext *context = launcher->context;
    GpuFault found = {0};
    Status status = context->backend->wait(context->device, &found);
    launcher->groups = launcher->group_launches = launcher->group_bytes = 0;
    if (!status && found.tag)
        status = describe_fault(launcher, found);
    bool comes_first = !so_far || status_code(status) == STATUS_DATA_LOSS;
    status_free(comes_first ? so_far : status);
    return comes_first ? status : so_far;
}
