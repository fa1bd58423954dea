#include "backends/worker/run.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"

enum { MAX_SAMPLES = 255 }; /* of each launch's time; the latest are kept */

typedef struct {
    DeviceContext *context;
    LoadedPlan *loaded;
    const RunCommand *command;
    KeptBuffers *kept;
    const SharedMemory *region;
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

static bool is_tensor(const PlanBuffer *buffer)
{
    return buffer->home == BUFFER_INPUT || buffer->home == BUFFER_OUTPUT;
}

/* Its place among the command's tensors. */
static int64_t tensor_place(const Run *run, const PlanBuffer *buffer)
{
    return buffer->index + (buffer->home == BUFFER_OUTPUT ? run->loaded->plan->inputs.count : 0);
}

static bool is_kept(const Run *run, int64_t place)
{
    return run->command->kept && run->command->kept[place].id;
}

static Status create_kept_outputs(const Run *run)
{
    for (int place = run->loaded->plan->inputs.count; place < run->command->offset_count; place++)
        if (is_kept(run, place))
            TRY(kept_buffers_create(run->kept, run->command->kept[place]));
    return OK;
}

static Status copy_kept_outputs(const Run *run)
{
    const RunCommand *command = run->command;
    for (int place = run->loaded->plan->inputs.count; place < command->offset_count; place++) {
        int64_t offset = command->offsets[place];
        if (!is_kept(run, place) || offset == NOT_IN_REGION)
            continue;
        DeviceMemory output;
        TRY(kept_buffers_find(run->kept, command->kept[place], &output));
        if (!buffer_fits(offset, output.bytes, (int64_t)run->region->size))
            return mismatch("an output's copy lies outside its region");
        memcpy((char *)run->region->data + offset, output.data, (size_t)output.bytes);
    }
    return OK;
}

/* Kept tensors are in the device's account already. */
static Status reserve_workspace(Run *run)
{
    const Plan *plan = run->loaded->plan;
    const int64_t *sizes = run->command->sizes;
    int64_t tensor_bytes = 0, end = 0;
    FOR_EACH (buffer, plan->buffers)
        if (is_tensor(buffer) && !is_kept(run, tensor_place(run, buffer)))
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

static Status place_in(const Run *run, int index, DeviceMemory home, int64_t offset, const char *complaint)
{
    if (!buffer_fits(offset, run->command->sizes[run->loaded->plan->buffers.items[index].bytes], home.bytes))
        return mismatch(complaint);
    run->loaded->addresses[index] = (char *)home.data + offset;
    return OK;
}

static Status place_tensor(const Run *run, int index)
{
    int64_t place = tensor_place(run, &run->loaded->plan->buffers.items[index]);
    DeviceMemory home = {run->region->data, (int64_t)run->region->size};
    if (!is_kept(run, place))
        return place_in(run, index, home, run->command->offsets[place], "a tensor lies outside its region");
    TRY(kept_buffers_find(run->kept, run->command->kept[place], &home));
    return place_in(run, index, home, 0, "a tensor lies outside its kept buffer");
}

/* Constants were placed when the plan was loaded. */
static Status place_buffers(const Run *run)
{
    const Plan *plan = run->loaded->plan;
    const int64_t *sizes = run->command->sizes;
    DeviceMemory slab = {run->context->workspace.data, sizes[plan->slab_bytes]};
    for (int i = 0; i < plan->buffers.count; i++) {
        const PlanBuffer *buffer = &plan->buffers.items[i];
        if (is_tensor(buffer))
            TRY(place_tensor(run, i));
        else if (buffer->home == BUFFER_SLAB)
            TRY(place_in(run, i, slab, sizes[buffer->slab_offset], "a buffer lies outside the slab"));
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

Status run_plan(Arena *arena, KeptBuffers *kept, LoadedPlan *loaded, const RunCommand *command,
                const SharedMemory *region, WorkerReply *reply)
{
    Run run = {kept->context, loaded, command, kept, region, .sample_count = 1};
    TRY(check_command(loaded->plan, command));
    TRY(create_kept_outputs(&run));
    TRY(reserve_workspace(&run));
    TRY(place_buffers(&run));

    int64_t launches = command->last - command->first;
    if (command->repeats)
        run.sample_count = command->repeats < MAX_SAMPLES ? command->repeats : MAX_SAMPLES;
    if (command->profile)
        run.samples = NEW_ARRAY(arena, int64_t, launches * run.sample_count);
    TRY(command->repeats ? run_repeatedly(arena, &run, reply) : run_once(&run, 0));
    for (int64_t i = 0; run.samples && i < launches; i++)
        LIST_PUSH(arena, reply->launch_times, median(&run.samples[i * run.sample_count], run.sample_count));
    return copy_kept_outputs(&run);
}
