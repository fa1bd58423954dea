#include "daemon/service/execution.h"

#include "common/clock.h"
#include "daemon/service/batch.h"
#include "daemon/service/cargo.h"
#include "daemon/service/outcome.h"

const Plan *execution_plan(const Execution *execution)
{
    return execution->query.plan->plan;
}

const char *execution_device(const Execution *execution)
{
    return view_name(execution->run.view, execution->run.job.device);
}

/* ---- Ending ---- */

/* The client is answered first, which frees the execution; so this works from a copy. */
static void end(Execution execution, Status failure, const ProtobufCMessage *response)
{
    int64_t ended_at = clock_now();
    bool succeeded = !failure;
    if (succeeded)
        rpc_reply(execution.call, response);
    else
        rpc_fail(execution.call, failure);

    if (execution.is_counted)
        outcome_count(&execution, succeeded, ended_at);
    alarm_free(execution.timeout);
    cargo_release(&execution);
    if (execution.query.plan)
        plan_cache_release(&execution.daemon->plans, execution.query.plan);
    function_release(execution.invocation.function);
}

void execution_reply(Execution *execution, const ProtobufCMessage *response)
{
    end(*execution, OK, response);
}

static void end_if_failed(Execution *execution, Status failure)
{
    if (failure)
        end(*execution, failure, NULL);
}

/* Between turns of the loop, an execution is always waiting for either a plan or a run. */
static void interrupt(Execution *execution, Status reason)
{
    if (execution->query.awaited) {
        plan_cache_withdraw(&execution->daemon->plans, &execution->query);
        end_if_failed(execution, reason);
    } else if (execution->batching.batch) {
        batch_leave(execution, reason);
    } else {
        fleet_cancel(&execution->daemon->fleet, &execution->run, reason);
    }
}

static void on_cancel(void *owner)
{
    interrupt(owner, rpc_cancelled());
}

static void on_timeout(void *context)
{
    interrupt(context, status_error(STATUS_DEADLINE_EXCEEDED, "the request's timeout parameter has passed"));
}

/* ---- Running ---- */

static Status ask_for_plan(Execution *execution);

/* Starts again from the choice of a device. If there is none, this is false, and nothing has called back. */
static bool place_again(Execution *execution, DeviceSet avoided)
{
    CachedPlan *old = execution->query.plan;
    PlanCache *plans = &execution->daemon->plans;
    execution->invocation.placement.avoided |= avoided;
    Status unplaced = ask_for_plan(execution);
    bool is_placed = !unplaced;
    status_free(unplaced);
    if (is_placed && old)
        plan_cache_release(plans, old);
    return is_placed;
}

static bool moves_after_run(Execution *execution, Status failure)
{
    if (execution->run.was_turned_away)
        return place_again(execution, 0);
    return execution->invocation.placement.soft && status_code(failure) == STATUS_RESOURCE_EXHAUSTED &&
           place_again(execution, ONE_DEVICE(execution->run.job.device));
}

static void on_run_done(void *owner, Status failure, const WorkerReply *reply)
{
    Execution *execution = owner;
    if (failure && moves_after_run(execution, failure)) {
        status_free(failure);
        return;
    }
    if (failure) {
        end_if_failed(execution,
                      status_context(failure, "%s", execution->invocation.function->signature.name));
        return;
    }
    execution->held_time = reply->held_time;
    if (!execution->repeats)
        execution->invocation.function->statistics.times[execution->run.job.device] = reply->held_time;
    execution->on_ran(execution, reply);
}

static void measure_memory(const Execution *execution, Run *run)
{
    const Plan *plan = execution_plan(execution);
    const int64_t *sizes = execution->query.sizes;
    buffer_place(&run->memory, sizes[plan->slab_bytes]);
    buffer_place(&run->memory, execution->region_bytes);
    if (!execution->invocation.caller->is_public_function)
        run->private_weights = plan_weight_bytes(plan, sizes);
}

static Status submit(Execution *execution, DeviceSet devices)
{
    const CachedPlan *cached = execution->query.plan;
    const Plan *plan = cached->plan;
    const Function *function = execution->invocation.function;
    RunCommand command = {
        .sizes = execution->query.sizes,
        .size_count = plan->sizes.count,
        .region = execution->region,
        .offsets = execution->offsets,
        .offset_count = plan->inputs.count + plan->outputs.count,
        .last = plan->launches.count,
        .repeats = execution->repeats,
        .profile = execution->profile,
        .kept = cargo_kept_buffers(execution),
    };
    Run *run = &execution->run;
    caller_start_run(execution->invocation.caller, run);
    run->priority = execution->invocation.placement.priority;
    run->expected_time = function->statistics.times[__builtin_ctzll(devices)];
    measure_memory(execution, run);
    run->plan = cached->id;
    run->target = &execution->query.task.request.target;
    run->load = (LoadCommand){cached->executable, function->hash, function->snapshot->memfd};
    run->command = command;
    run->on_turn = execution->may_batch ? batch_on_turn : NULL;
    run->done = on_run_done;
    run->owner = execution;
    return fleet_submit(&execution->daemon->fleet, run, devices);
}

void execution_repeat(Execution *execution, int repeats, bool profile)
{
    execution->repeats = repeats;
    execution->profile = profile;
    end_if_failed(execution, submit(execution, ONE_DEVICE(execution->run.job.device)));
}

/* Every plan gives outputs of the same shapes, so an execution that has moved keeps its region. */
static Status submit_planned(Execution *execution)
{
    if (!execution->region)
        TRY(cargo_load(execution));
    return submit(execution, execution->devices);
}

/* Another kind of device may have the type, the kernel or the toolchain that this one lacks. */
static bool moves_after_compile(Execution *execution, Status failure)
{
    StatusCode code = status_code(failure);
    return execution->invocation.placement.soft &&
           (code == STATUS_UNIMPLEMENTED || code == STATUS_FAILED_PRECONDITION) &&
           place_again(execution, execution->devices);
}

static void on_planned(void *owner, Status failure)
{
    Execution *execution = owner;
    if (failure && moves_after_compile(execution, failure))
        status_free(failure);
    else
        end_if_failed(execution, failure ? failure : submit_planned(execution));
}

/* Unless this fails, the execution may have ended by the time it returns. */
static Status ask_for_plan(Execution *execution)
{
    Daemon *daemon = execution->daemon;
    const Invocation *invocation = &execution->invocation;
    const Station *station;
    TRY(placement_choose(&daemon->fleet, invocation->placement, &station, &execution->devices));
    execution->query = (PlanQuery){
        .arena = rpc_call_arena(execution->call),
        .function = invocation->function,
        .task = invocation_task(invocation, station->info.backend, &station->info.target),
        .client = invocation->caller->client,
        .priority = invocation->placement.priority,
        .done = on_planned,
        .owner = execution,
    };
    plan_cache_acquire(&daemon->plans, &execution->query);
    return OK;
}

static Status begin(Execution *execution)
{
    const Invocation *invocation = &execution->invocation;
    if (invocation->home)
        TRY(cargo_hold_kept_inputs(execution));
    rpc_call_set_owner(execution->call, execution, on_cancel);
    if (invocation->timeout) {
        execution->timeout = alarm_create(&execution->daemon->loop, on_timeout, execution);
        alarm_set(execution->timeout, invocation->timeout);
    }
    return ask_for_plan(execution);
}

void execution_start(Execution *execution, const RpcMessage *request)
{
    execution->arrived_at = clock_now();
    Status failure =
        invocation_read(execution->daemon, execution->call, request, DATA_REQUIRED, &execution->invocation);
    if (!failure || execution->invocation.function)
        function_retain(execution->invocation.function);
    end_if_failed(execution, failure ? failure : begin(execution));
}
