#include "daemon/service/driver.h"

#include "backends/buffer.h"
#include "backends/worker/run.h"
#include "common/clock.h"
#include "common/integer.h"
#include "daemon/service/lateness.h"
#include "daemon/service/specialised.h"

static const Segment *current_segment(const Execution *execution)
{
    return &execution_program(execution)->segments.items[execution->segment];
}

static const int64_t *sizes_of(const Execution *execution, const Segment *segment)
{
    return execution->query.sizes + segment->first_size;
}

static const Target *target_of(const Execution *execution, const Segment *segment)
{
    return compile_target(&execution->query.task.request, segment->site);
}

/* Tuning compares times, which guards would swamp. */
static Checks checks_of(const Execution *execution)
{
    const Invocation *invocation = &execution->invocation;
    bool guards = invocation->guards || execution->daemon->config.guard;
    return (guards && !execution->surveys ? CHECK_GUARDS : 0) |
           (invocation->checks_numerics ? CHECK_NUMERICS : 0);
}

/* ---- Memory ---- */

/* Each thread has as much scratch as the neediest launch asks for. */
int64_t driver_checked_memory(const Plan *plan, const int64_t *sizes, int threads, int64_t region_bytes,
                              Checks checks)
{
    int64_t most = 0, memory = 0;
    FOR_EACH (launch, plan->launches)
        if (buffer_align(sizes[launch->scratch_bytes]) > most)
            most = buffer_align(sizes[launch->scratch_bytes]);
    buffer_place(&memory, run_buffer_bytes(plan, sizes, checks));
    buffer_place(&memory, saturating_multiply(most, threads));
    buffer_place(&memory, region_bytes);
    return memory;
}

int64_t driver_run_memory(const Plan *plan, const int64_t *sizes, int threads, int64_t region_bytes)
{
    return driver_checked_memory(plan, sizes, threads, region_bytes, 0);
}

/* The whole region counts on each device, or cutting a function would be a way around the quota. */
static void measure_memory(const Execution *execution, const Segment *segment, Run *run)
{
    const Plan *plan = segment->plan;
    const int64_t *sizes = sizes_of(execution, segment);
    run->memory = driver_checked_memory(plan, sizes, target_of(execution, segment)->threads,
                                        execution->region_bytes, checks_of(execution));
    if (!execution->invocation.caller->is_public_function)
        run->private_weights = plan_weight_bytes(plan, sizes);
}

static bool has_room_on_any(const Tenant *tenant, DeviceSet devices, int64_t bytes)
{
    FOR_EACH_DEVICE (device, devices)
        if (tenant_has_room(tenant, device, bytes))
            return true;
    return false;
}

Status driver_check_quota(const Execution *execution, DeviceSet *out_full)
{
    const Tenant *tenant = &execution->invocation.caller->client->tenant;
    if (!tenant->memory_limit)
        return OK;
    FOR_EACH (segment, execution_program(execution)->segments) {
        const Site *site = &execution->sites.items[segment->site];
        Run run = {0};
        measure_memory(execution, segment, &run);
        if (!has_room_on_any(tenant, site->devices, run_memory(&run))) {
            *out_full = site->devices;
            return tenant_refuse_memory(tenant, site->device, run_memory(&run));
        }
    }
    return OK;
}

/* ---- Runs ---- */

static Status submit_segment(Execution *execution);

Status driver_check_time(const Execution *execution, int64_t taken)
{
    int64_t limit = execution->daemon->fleet.limits->max_run_time;
    if (taken >= limit)
        return status_error(STATUS_DEADLINE_EXCEEDED, "the run took longer than limits.max_run_time, %.3g s",
                            (double)limit / SECOND);
    return OK;
}

static Status go_on(Execution *execution)
{
    TRY(driver_check_time(execution, execution->held_time));
    execution->segment++;
    return submit_segment(execution);
}

static void finish_segment(Execution *execution, const WorkerReply *reply)
{
    Status failure;
    if (execution->segment + 1 == execution_program(execution)->segments.count)
        execution->on_driven(execution, OK, reply);
    else if ((failure = go_on(execution)))
        execution->on_driven(execution, failure, NULL);
}

void driver_resume(Execution *execution)
{
    execution->run.sent_at += clock_now() - execution->hold.since;
    execution->hold.since = 0;
    finish_segment(execution, &(WorkerReply){.held_time = execution->hold.run_time});
}

static void on_run_done(void *owner, Status failure, const WorkerReply *reply)
{
    Execution *execution = owner;
    if (specialised_on_done(execution, failure, reply)) {
        status_free(failure);
        if (!(failure = submit_segment(execution)))
            return;
    }
    if (failure) {
        execution->on_driven(execution, failure, NULL);
        return;
    }
    int device = execution->run.job.device;
    execution->sites.items[current_segment(execution)->site] = (Site){ONE_DEVICE(device), device};
    execution->held_time += reply->held_time;
    if (execution->on_segment_ran)
        execution->on_segment_ran(execution, reply);
    if (!execution->on_held) {
        finish_segment(execution, reply);
        return;
    }
    execution->hold.since = clock_now();
    execution->hold.run_time = reply->held_time;
    execution->on_held(execution);
}

static Status check_awaited(void *owner)
{
    TRY(execution_check_awaited(owner));
    return lateness_check(owner);
}

static RunCommand make_command(const Execution *execution, const Segment *segment)
{
    return (RunCommand){
        .sizes = sizes_of(execution, segment),
        .size_count = segment->plan->sizes.count,
        .region = execution->region,
        .offsets = execution->segment_offsets[execution->segment],
        .offset_count = segment->slots.count,
        .last = segment->plan->launches.count,
        .repeats = execution->repeats,
        .profile = execution->profile,
        .kept = execution->kept_buffers,
        .loop = execution->loop,
        .checks = checks_of(execution),
    };
}

static bool may_batch(const Execution *execution)
{
    bool is_whole =
        execution->earlier_parts.count == 0 && execution_program(execution)->part.kind == PART_LAST;
    return execution->may_batch && is_whole && !execution->invocation.pins.count && !checks_of(execution);
}

static Status submit_segment(Execution *execution)
{
    const Segment *segment = current_segment(execution);
    const Site *site = &execution->sites.items[segment->site];
    const Function *function = execution->invocation.function;
    Run *run = &execution->run;
    caller_start_run(execution->invocation.caller, run);
    /* A reload may have lowered the client's own since the request came. */
    if (run->priority < execution->invocation.placement.priority)
        run->priority = execution->invocation.placement.priority;
    run->expected_time =
        function->statistics.times[site->device] / execution_program(execution)->segments.count;
    run->has_moved = execution->invocation.placement.has_moved;
    run->earlier_time = execution->held_time;
    measure_memory(execution, segment, run);
    run->plan = execution->query.plan->id + (uint64_t)execution->segment;
    run->target = target_of(execution, segment);
    run->load = (LoadCommand){segment->executable, function->hash, function->snapshot->memfd};
    run->command = make_command(execution, segment);
    run->on_turn = may_batch(execution) ? specialised_on_turn : NULL;
    run->check_awaited = check_awaited;
    run->done = on_run_done;
    run->owner = execution;
    return fleet_submit(&execution->daemon->fleet, run, site->devices);
}

Status driver_start(Execution *execution)
{
    execution->segment = 0;
    execution->held_time = execution->earlier_parts.held_time;
    return submit_segment(execution);
}
