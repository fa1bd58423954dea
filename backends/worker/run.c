#include "backends/worker/run.h"

#include "backends/worker/timing.h"
#include "common/clock.h"

typedef struct {
    DeviceContext *context;
    LoadedPlan *loaded;
    const RunCommand *command;
    KeptBuffers *kept;
    const SharedMemory *region;
    Launcher launcher;
    DeviceMemory *tensors; /* where the kernels find each of the command's tensors */
    int64_t *strides;      /* in a loop: between the copies of each output */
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
    if (command->loop.feed_count != (command->loop.turns ? plan->outputs.count : 0))
        return mismatch("the outputs of its loop");
    for (int i = 0; i < command->loop.feed_count; i++)
        if (command->loop.feeds[i] < FEEDS_NO_INPUT || command->loop.feeds[i] >= plan->inputs.count)
            return mismatch("the state of its loop");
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

static bool is_kept(const Run *run, int place)
{
    return run->command->kept && run->command->kept[place].id;
}

static bool is_last_part(const Run *run)
{
    return run->command->last == run->loaded->plan->launches.count;
}

/* A tensor is as large as the most that any buffer needs of it. */
static void measure_tensors(const Run *run)
{
    FOR_EACH (buffer, run->loaded->plan->buffers) {
        if (!is_tensor(buffer))
            continue;
        DeviceMemory *tensor = &run->tensors[tensor_place(run, buffer)];
        int64_t bytes = run->command->sizes[buffer->bytes];
        if (bytes < 0 || bytes > tensor->bytes)
            tensor->bytes = bytes < 0 ? INT64_MAX : bytes;
    }
}

static DeviceMemory *output_of(const Run *run, int output)
{
    return &run->tensors[run->loaded->plan->inputs.count + output];
}

static Status measure_copies(const Run *run)
{
    const LoopCommand *loop = &run->command->loop;
    for (int i = 0; i < loop->feed_count; i++) {
        DeviceMemory *output = output_of(run, i);
        if (loop->feeds[i] != FEEDS_NO_INPUT && run->tensors[loop->feeds[i]].bytes > output->bytes)
            return mismatch("its loop's state shrinks");
        run->strides[i] = buffer_align(output->bytes);
        if (__builtin_mul_overflow(run->strides[i], loop_copies(loop, i), &output->bytes))
            output->bytes = INT64_MAX;
    }
    return OK;
}

static Status create_kept_outputs(const Run *run)
{
    for (int place = run->loaded->plan->inputs.count; place < run->command->offset_count; place++)
        if (is_kept(run, place))
            TRY(kept_buffers_create(run->kept, run->command->kept[place]));
    return OK;
}

int64_t run_buffer_bytes(const Plan *plan, const int64_t *sizes, Checks checks)
{
    return checks ? inspection_bytes(plan, sizes) : sizes[plan->slab_bytes];
}

/* Kept tensors are in the device's account already. */
static Status reserve_workspace(Run *run)
{
    int64_t tensor_bytes = 0, end = 0;
    for (int place = 0; place < run->command->offset_count; place++)
        if (!is_kept(run, place))
            buffer_place(&tensor_bytes, run->tensors[place].bytes);
    buffer_place(&end, run_buffer_bytes(run->loaded->plan, run->command->sizes, run->command->checks));
    int64_t scratch = buffer_place(&end, launcher_scratch_bytes(&run->launcher));

    if (run->command->first == 0)
        TRY(context_reserve(run->context, end, tensor_bytes));
    else if (end > run->context->workspace.bytes)
        return mismatch("its sizes are not those of the run that it continues");
    run->launcher.scratch = device_address_plus(run->context->workspace.address, scratch);
    return OK;
}

static Status find_in_region(const Run *run, int place, char **out_data)
{
    int64_t offset = run->command->offsets[place];
    if (!buffer_fits(offset, run->tensors[place].bytes, (int64_t)run->region->size))
        return mismatch("a tensor lies outside its region");
    *out_data = (char *)run->region->data + offset;
    return OK;
}

/* Gives the tensor a copy on the device, which the later parts of the run find there. The account has room
 * for it beside the workspace, so that stays. */
static Status stage_tensor(const Run *run, int place, const char *data)
{
    DeviceMemory *tensor = &run->tensors[place];
    DeviceMemory *staged = &run->loaded->states[run->command->priority].staged[place];
    if (run->command->first == 0) {
        TRY(context_allocate(run->context, tensor->bytes, staged));
        if (place < run->loaded->plan->inputs.count)
            TRY(context_copy_in(run->context, staged->address, data, tensor->bytes));
    }
    if (staged->bytes != tensor->bytes)
        return mismatch("its tensors are not those of the run that it continues");
    tensor->address = staged->address;
    return OK;
}

static Status place_tensor(const Run *run, int place)
{
    DeviceMemory *tensor = &run->tensors[place];
    if (is_kept(run, place)) {
        int64_t needed = tensor->bytes;
        TRY(kept_buffers_find(run->kept, run->command->kept[place], tensor));
        return needed > tensor->bytes ? mismatch("a tensor lies outside its kept buffer") : OK;
    }
    char *data;
    TRY(find_in_region(run, place, &data));
    if (!run->context->backend->shares_host_memory)
        return stage_tensor(run, place, data);
    tensor->address = (DeviceAddress){data, 0};
    return OK;
}

/* Constants were placed when the plan was loaded. */
static Status place_buffers(const Run *run)
{
    const Plan *plan = run->loaded->plan;
    const int64_t *sizes = run->command->sizes;
    for (int i = 0; i < plan->buffers.count; i++) {
        const PlanBuffer *buffer = &plan->buffers.items[i];
        if (is_tensor(buffer)) {
            run->loaded->addresses[i] = run->tensors[tensor_place(run, buffer)].address;
        } else if (buffer->home == BUFFER_SLAB) {
            int64_t offset = sizes[buffer->slab_offset];
            if (!buffer_fits(offset, sizes[buffer->bytes], sizes[plan->slab_bytes]))
                return mismatch("a buffer lies outside the slab");
            run->loaded->addresses[i] = device_address_plus(run->context->workspace.address, offset);
        }
    }
    return OK;
}

static DeviceAddress copy_of(const Run *run, int output, int turn)
{
    int copy = turn % loop_copies(&run->command->loop, output);
    return device_address_plus(output_of(run, output)->address, copy * run->strides[output]);
}

static void place_turn(const Run *run, int turn)
{
    const Plan *plan = run->loaded->plan;
    const LoopCommand *loop = &run->command->loop;
    for (int i = 0; i < loop->feed_count; i++)
        if (loop->feeds[i] != FEEDS_NO_INPUT)
            run->tensors[loop->feeds[i]].address = copy_of(run, i, turn - 1);
    for (int i = 0; i < plan->buffers.count; i++) {
        const PlanBuffer *buffer = &plan->buffers.items[i];
        if (buffer->home == BUFFER_INPUT)
            run->loaded->addresses[i] = run->tensors[buffer->index].address;
        else if (buffer->home == BUFFER_OUTPUT)
            run->loaded->addresses[i] = copy_of(run, (int)buffer->index, turn);
    }
}

/* Only the first turn may pause, like any run. The others are known to be brief. */
static Status send_later_turns(Run *run, int64_t began_at, WorkerReply *reply)
{
    const RunCommand *command = run->command;
    for (reply->turns = 1; reply->turns < command->loop.turns && command->first == 0; reply->turns++) {
        if (launcher_should_yield(&run->launcher) ||
            (command->turn_time && clock_now() - began_at > command->turn_time))
            break;
        place_turn(run, reply->turns);
        TRY(timing_send_turn(&run->launcher, command, reply));
    }
    return OK;
}

static Status copy_outputs(const Run *run)
{
    for (int place = run->loaded->plan->inputs.count; place < run->command->offset_count; place++) {
        bool is_wanted = is_kept(run, place) ? run->command->offsets[place] != NOT_IN_REGION
                                             : !run->context->backend->shares_host_memory;
        if (!is_wanted)
            continue;
        char *data;
        TRY(find_in_region(run, place, &data));
        TRY(context_copy_out(run->context, data, run->tensors[place].address, run->tensors[place].bytes));
    }
    return OK;
}

static Status send_inspected(Arena *arena, Run *run, WorkerReply *reply)
{
    const RunCommand *command = run->command;
    const Inspection *inspection = inspection_create(arena, run->context, run->loaded->plan, command);
    run->launcher.inspection = inspection;
    if (command->first == 0)
        TRY(inspection_begin(inspection, run->loaded->addresses));
    TRY(timing_send_run(arena, &run->launcher, command, reply));
    if (!is_last_part(run) || reply->paused_at)
        return OK;
    reply->turns = command->loop.turns ? 1 : 0;
    return inspection_end(inspection, run->loaded->addresses);
}

static Status send_run(Arena *arena, Run *run, WorkerReply *reply)
{
    measure_tensors(run);
    TRY(measure_copies(run));
    TRY(create_kept_outputs(run));
    TRY(reserve_workspace(run));
    for (int place = 0; place < run->command->offset_count; place++)
        TRY(place_tensor(run, place));
    TRY(place_buffers(run));
    if (run->command->checks)
        return send_inspected(arena, run, reply);
    int64_t began_at = clock_now();
    TRY(timing_send_run(arena, &run->launcher, run->command, reply));
    return run->command->loop.turns && !reply->paused_at ? send_later_turns(run, began_at, reply) : OK;
}

Status run_plan(Arena *arena, KeptBuffers *kept, LoadedPlan *loaded, const RunCommand *command,
                const SharedMemory *region, WorkerReply *reply)
{
    TRY(check_command(loaded->plan, command));
    Run run = {
        .context = kept->context,
        .loaded = loaded,
        .command = command,
        .kept = kept,
        .region = region,
        .launcher = {kept->context, loaded, &loaded->plan->launches, .sizes = command->sizes},
        .tensors = NEW_ARRAY(arena, DeviceMemory, command->offset_count),
        .strides = NEW_ARRAY(arena, int64_t, command->loop.feed_count),
    };
    TRY(launcher_finish(&run.launcher, send_run(arena, &run, reply)));
    return is_last_part(&run) && !reply->paused_at ? copy_outputs(&run) : OK;
}
