#include "backends/worker/run.h"

#include <stdlib.h>

#include "common/clock.h"

enum { MAX_SAMPLES = 255 }; /* of each launch's time; the latest are kept */

typedef struct {
    DeviceContext *context;
    LoadedPlan *loaded;
    const RunCommand *command;
    void *scratch;
    int64_t *samples; /* `sample_count` for each launch, or NULL */
    int sample_count;
} Run;

static Status mismatch(const char *what)
{
    return status_error(STATUS_INTERNAL, "a run does not fit its plan: %s", what);
}

static Status check_command(const Plan *plan, const RunCommand *command)
{
    if (command->size_count != plan->sizes.count)
        return mismatch("the number of sizes");
    if (command->offset_count != plan->inputs.count + plan->outputs.count)
        return mismatch("the number of tensors");
    if (command->first > command->last || command->last > plan->launches.count)
        return mismatch("the range of launches");
    return OK;
}

static Status reserve_workspace(Run *run)
{
    const Plan *plan = run->loaded->plan;
    const int64_t *sizes = run->command->sizes;
    int64_t tensor_bytes = 0, end = 0;
    FOR_EACH (buffer, plan->buffers)
        if (buffer->home == BUFFER_INPUT || buffer->home == BUFFER_OUTPUT)
            buffer_place(&tensor_bytes, sizes[buffer->bytes]);
    buffer_place(&end, sizes[plan->slab_bytes]);
    int64_t scratch = buffer_place(&end, loaded_plan_scratch_bytes(run->context, &plan->launches, sizes));

    if (run->command->first == 0)
        TRY(context_reserve(run->context, end, tensor_bytes));
    else if (end > run->context->workspace.bytes)
        return mismatch("its sizes are not those of the run that it continues");
    run->scratch = (char *)run->context->workspace.data + scratch;
    return OK;
}

/* Constants were placed when the plan was loaded. */
static Status place_buffers(const Run *run, const SharedMemory *region)
{
    const Plan *plan = run->loaded->plan;
    const int64_t *sizes = run->command->sizes;
    DeviceMemory slab = {run->context->workspace.data, sizes[plan->slab_bytes]};
    DeviceMemory tensors = {region->data, (int64_t)region->size};
    for (int i = 0; i < plan->buffers.count; i++) {
        const PlanBuffer *buffer = &plan->buffers.items[i];
        int64_t offset;
        switch (buffer->home) {
        case BUFFER_INPUT: offset = run->command->offsets[buffer->index]; break;
        case BUFFER_OUTPUT: offset = run->command->offsets[plan->inputs.count + buffer->index]; break;
        case BUFFER_SLAB: offset = sizes[buffer->slab_offset]; break;
        default: continue;
        }
        const DeviceMemory *home = buffer->home == BUFFER_SLAB ? &slab : &tensors;
        if (!buffer_fits(offset, sizes[buffer->bytes], home->bytes))
            return mismatch(home == &slab ? "a buffer lies outside the slab"
                                          : "a tensor lies outside its region");
        run->loaded->addresses[i] = (char *)home->data + offset;
    }
    return OK;
}

static Status run_once(const Run *run, int repeat)
{
    const RunCommand *command = run->command;
    if (atomic_load(run->context->stop))
        return status_error(STATUS_CANCELLED, "stopped");
    for (int i = command->first; i < command->last; i++) {
        int64_t began = run->samples ? clock_now() : 0;
        TRY(loaded_plan_launch(run->context, run->loaded, &run->loaded->plan->launches.items[i],
                               command->sizes, run->scratch));
        if (run->samples)
            run->samples[(i - command->first) * run->sample_count + repeat % run->sample_count] =
                clock_now() - began;
    }
    return OK;
}

static Status run_repeatedly(Arena *arena, const Run *run, WorkerReply *reply)
{
    for (int repeat = 0; repeat < run->command->repeats; repeat++) {
        int64_t began = clock_now();
        TRY(run_once(run, repeat));
        int64_t time = clock_now() - began, limit = run->command->time_limit;
        if (limit && time > limit)
            return status_error(STATUS_DEADLINE_EXCEEDED,
                                "one run took %.3g s, and limits.max_run_time is %.3g s",
                                (double)time / SECOND, (double)limit / SECOND);
        LIST_PUSH(arena, reply->repeat_times, time);
    }
    return OK;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int64_t median(int64_t *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, compare_times);
    return times[count / 2];
}

Status run_plan(Arena *arena, DeviceContext *context, LoadedPlan *loaded, const RunCommand *command,
                const SharedMemory *region, WorkerReply *reply)
{
    Run run = {context, loaded, command, .sample_count = 1};
    TRY(check_command(loaded->plan, command));
    TRY(reserve_workspace(&run));
    TRY(place_buffers(&run, region));

    int64_t launches = command->last - command->first;
    if (command->repeats)
        run.sample_count = command->repeats < MAX_SAMPLES ? command->repeats : MAX_SAMPLES;
    if (command->profile)
        run.samples = NEW_ARRAY(arena, int64_t, launches * run.sample_count);
    TRY(command->repeats ? run_repeatedly(arena, &run, reply) : run_once(&run, 0));
    for (int64_t i = 0; run.samples && i < launches; i++)
        LIST_PUSH(arena, reply->launch_times, median(&run.samples[i * run.sample_count], run.sample_count));
    return OK;
}
