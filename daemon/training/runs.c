#include "daemon/training/runs.h"

#include <string.h>

#include "daemon/service/driver.h"
#include "daemon/training/holdings.h"
#include "daemon/training/places.h"
#include "daemon/training/plans.h"

bool runs_include(const Replica *replica)
{
    const Training *training = replica->training;
    return training->step.kind == STEP_UPDATE ? replica->holdings.count > 0
                                              : replica->index < training->step.parts;
}

/* ---- Preparing ---- */

static Status reserve_areas(Training *training)
{
    int64_t most = 0;
    FOR_EACH (replica, training->replicas)
        if (runs_include(replica) && plan_of(replica)->area_bytes > most)
            most = plan_of(replica)->area_bytes;
    return board_reserve(training, most, training->step.then);
}

Status runs_prepare(Training *training, StepKind kind, Phase *next)
{
    training->step.kind = kind;
    training->step.then = next;
    FOR_EACH (replica, training->replicas)
        if (runs_include(replica) && !training->failure)
            plans_acquire(replica);
    return training_then(training, reserve_areas);
}

/* ---- Sums over the devices ---- */

static const Segment *segment_of(Replica *replica)
{
    const Program *program = program_of(replica);
    int segment = replica->training->step.segment;
    return segment < program->segments.count ? &program->segments.items[segment] : NULL;
}

/* How many elements the replica's latest segment wrote to that slot, or -1. */
static int64_t count_written(Replica *replica, int slot)
{
    const Segment *segment = segment_of(replica);
    for (int i = 0; segment && i < segment->plan->outputs.count; i++) {
        if (segment_output_slot(segment, i) == slot) {
            Tensor output = segment_output(segment, plan_of(replica)->query.sizes, i);
            return tensor_count(&output);
        }
    }
    return -1;
}

static Status refuse_division(const Training *training)
{
    return status_error(STATUS_UNIMPLEMENTED,
                        "%s normalises other things for other numbers of rows; train it on one device",
                        training->caller->function);
}

static Status sum_slot(Training *training, int slot)
{
    Replica *first = training->replicas.items, *end = first + training->step.parts;
    int64_t count = count_written(first, slot);
    for (Replica *other = first + 1; other < end; other++)
        if (count_written(other, slot) != count)
            return refuse_division(training);
    if (count <= 0)
        return OK;
    float *sum = places_data(first, slot);
    for (Replica *other = first + 1; other < end; other++) {
        const float *part = places_data(other, slot);
        for (int64_t i = 0; i < count; i++)
            sum[i] += part[i];
    }
    for (Replica *other = first + 1; other < end; other++)
        memcpy(places_data(other, slot), sum, (size_t)count * sizeof *sum);
    return OK;
}

static Status sum_over_devices(Training *training)
{
    const Program *program = program_of(training->replicas.items);
    FOR_EACH (replica, training->replicas)
        if (runs_include(replica) && program_of(replica)->output_count != program->output_count)
            return refuse_division(training);
    for (int output = 1 + training->learned.tensors.count; output < program->output_count; output++)
        TRY(sum_slot(training, program->input_count + output));
    return OK;
}

/* ---- Running ---- */

static RunCommand make_command(Replica *replica, const Segment *segment)
{
    StepPlan *plan = plan_of(replica);
    for (int i = 0; i < segment->slots.count; i++) {
        Place place = places_find(replica, segment->slots.items[i]);
        plan->offsets[i] = place.offset;
        plan->kept[i] = place.kept;
    }
    return (RunCommand){
        .sizes = plan->query.sizes + segment->first_size,
        .size_count = segment->plan->sizes.count,
        .region = replica->training->board,
        .offsets = plan->offsets,
        .offset_count = segment->slots.count,
        .last = segment->plan->launches.count,
        .kept = plan->kept,
        .checks = replica->training->daemon->config.guard ? CHECK_GUARDS : 0,
    };
}

/* As with any request, the whole region counts on each device. */
static Status submit_segment(Replica *replica, const Segment *segment)
{
    Training *training = replica->training;
    const Function *function = training->function;
    const StepPlan *plan = plan_of(replica);
    Run *run = &replica->run;
    caller_start_run(training->caller, run);
    run->expected_time = plan->run_time;
    run->plan = plan->query.plan->id + (uint64_t)training->step.segment;
    run->target = &plan->query.task.request.target;
    run->load = (LoadCommand){segment->executable, function->hash, function->snapshot->memfd};
    run->command = make_command(replica, segment);
    run->memory =
        driver_checked_memory(segment->plan, run->command.sizes, run->target->threads,
                              board_area_offset(training, training->replicas.count), run->command.checks);
    if (!training->caller->is_public_function)
        run->private_weights = plan_weight_bytes(segment->plan, run->command.sizes);
    return training_submit(replica);
}

static Status finish_segment(Training *training);

/* A worker that wakes on the daemon's own core takes it for milliseconds, so that one is told last. */
static Status run_segment(Training *training)
{
    Replica *order[MAX_DEVICES];
    int count = 0;
    FOR_EACH (replica, training->replicas) {
        if (!runs_include(replica) || !segment_of(replica))
            continue;
        order[count++] = replica;
        if (count > 1 && station_shares_core(order[count - 2]->station)) {
            order[count - 1] = order[count - 2];
            order[count - 2] = replica;
        }
    }
    for (int i = 0; i < count && !training->failure; i++)
        TRY(submit_segment(order[i], segment_of(order[i])));
    return training_then(training, count ? finish_segment : training->step.then);
}

static Status finish_segment(Training *training)
{
    if (training->step.kind == STEP_GRADIENTS)
        TRY(sum_over_devices(training));
    training->step.segment++;
    return run_segment(training);
}

Status runs_start(Training *training, Phase *next)
{
    training->step.segment = 0;
    training->step.then = next;
    return run_segment(training);
}
