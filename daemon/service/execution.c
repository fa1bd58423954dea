#include "daemon/service/execution.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "daemon/service/handover.h"

const Plan *execution_plan(const Execution *execution)
{
    return execution->query.plan->plan;
}

const char *execution_device(const Execution *execution)
{
    return view_name(execution->run.view, execution->run.job.device);
}

static Tensor output_type(const Execution *execution, int place)
{
    const PlanTensor *planned = &execution_plan(execution)->outputs.items[place];
    Tensor tensor = {.name = planned->name, .type = planned->type, .rank = planned->rank};
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.shape[axis] = execution->query.sizes[planned->shape[axis]];
    return tensor;
}

static char *place_in_region(const Execution *execution, int index)
{
    return (char *)execution->region->memory.data + execution->offsets[index];
}

Tensor execution_output(const Execution *execution, int place)
{
    Tensor tensor = output_type(execution, place);
    if (!execution_kept_output(execution, place))
        tensor.data = place_in_region(execution, execution_plan(execution)->inputs.count + place);
    return tensor;
}

/* ---- Kept tensors ---- */

static KeptTensor *kept_at(const Execution *execution, int index)
{
    return execution->kept ? execution->kept[index] : NULL;
}

const KeptTensor *execution_kept_output(const Execution *execution, int place)
{
    return kept_at(execution, execution_plan(execution)->inputs.count + place);
}

/* The list is on the heap, since it is still needed after the reply. */
static Status hold_kept_inputs(Execution *execution)
{
    const Signature *signature = &execution->invocation.function->signature;
    int count = execution->invocation.call.input_count + signature->outputs.count;
    execution->kept = calloc((size_t)count, sizeof(KeptTensor *));
    if (!execution->kept)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
    execution->kept_count = count;
    FOR_EACH (given, execution->invocation.handles)
        execution->kept[given->place] = kept_retain(given->tensor);
    return OK;
}

static Status create_kept_outputs(Execution *execution)
{
    const Plan *plan = execution_plan(execution);
    for (int place = 0; place < plan->outputs.count; place++) {
        if (!invocation_keeps(&execution->invocation, place))
            continue;
        Tensor type = output_type(execution, place);
        TRY(kept_create(&execution->daemon->fleet.kept, &execution->invocation.caller->client->tenant,
                        execution->invocation.home, &type, &execution->kept[plan->inputs.count + place]));
    }
    return OK;
}

static const KeptBuffer *name_kept_buffers(const Execution *execution)
{
    KeptBuffer *buffers = NEW_ARRAY(rpc_call_arena(execution->call), KeptBuffer, execution->kept_count);
    for (int i = 0; i < execution->kept_count; i++)
        if (execution->kept[i])
            buffers[i] = execution->kept[i]->buffer;
    return buffers;
}

void execution_keep_outputs(Execution *execution)
{
    if (!execution->kept)
        return;
    int first = execution_plan(execution)->inputs.count;
    for (int i = first; i < execution->kept_count; i++) {
        const KeptTensor *output = execution->kept[i];
        if (output && output->value.data)
            memcpy(output->value.data, place_in_region(execution, i), (size_t)output->buffer.bytes);
    }
    handover_publish(execution->call, execution->kept + first, execution->kept_count - first);
}

/* ---- Ending ---- */

static void tally(Tally *total, int64_t nanoseconds)
{
    total->count++;
    total->nanoseconds += (uint64_t)nanoseconds;
}

static void count_outcome(const Execution *execution, bool succeeded, int64_t ended_at)
{
    Daemon *daemon = execution->daemon;
    ++*(succeeded ? &daemon->requests_succeeded : &daemon->requests_failed);
    if (!execution->invocation.function)
        return;
    FunctionStatistics *statistics = &execution->invocation.function->statistics;
    int64_t now = clock_now();
    statistics->last_inference = clock_calendar();
    tally(succeeded ? &statistics->success : &statistics->fail, now - execution->arrived_at);
    if (succeeded) {
        tally(&statistics->queue, execution->run.sent_at - execution->arrived_at - execution->input_time);
        tally(&statistics->input, execution->input_time);
        tally(&statistics->infer, execution->held_time);
        tally(&statistics->output, now - ended_at);
    }
}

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
        count_outcome(&execution, succeeded, ended_at);
    alarm_free(execution.timeout);
    for (int i = 0; i < execution.kept_count; i++)
        kept_release(execution.kept[i]);
    free(execution.kept);
    if (execution.region)
        fleet_give_back(&execution.daemon->fleet, execution.region);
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
        .kept = execution->kept ? name_kept_buffers(execution) : NULL,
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

/* Of kept tensors, only small outputs have a place in it: the daemon needs their values. */
static Status take_region(Execution *execution)
{
    const Plan *plan = execution_plan(execution);
    int64_t size = 0;
    int64_t *offsets =
        NEW_ARRAY(rpc_call_arena(execution->call), int64_t, plan->inputs.count + plan->outputs.count);
    for (int i = 0; i < plan->inputs.count; i++)
        offsets[i] = kept_at(execution, i)
                         ? NOT_IN_REGION
                         : region_place(&size, tensor_bytes(&execution->invocation.inputs[i]));
    for (int i = 0; i < plan->outputs.count; i++) {
        Tensor output = output_type(execution, i);
        const KeptTensor *kept = execution_kept_output(execution, i);
        offsets[plan->inputs.count + i] =
            kept && !kept->value.data ? NOT_IN_REGION : region_place(&size, tensor_bytes(&output));
    }
    execution->offsets = offsets;
    execution->region_bytes = size;
    return region_take(&execution->daemon->fleet.regions, size, &execution->region);
}

/* Only now is the outputs' size known, so raw inputs have stayed in gRPC's buffers, to be copied just once.
 */
static Status copy_inputs(Execution *execution)
{
    int64_t started_at = clock_now();
    TRY(take_region(execution));
    const Invocation *invocation = &execution->invocation;
    for (int i = 0; i < execution_plan(execution)->inputs.count; i++) {
        const Tensor *input = &invocation->inputs[i];
        if (kept_at(execution, i))
            continue;
        if (input->data)
            memcpy(place_in_region(execution, i), input->data, (size_t)tensor_bytes(input));
        else
            rpc_span_copy(invocation->raw[i], place_in_region(execution, i));
    }
    rpc_call_free_raw(execution->call);
    execution->input_time = clock_now() - started_at;
    return OK;
}

/* Every plan gives outputs of the same shapes, so an execution that has moved keeps its region. */
static Status submit_planned(Execution *execution)
{
    if (!execution->region) {
        if (execution->kept)
            TRY(create_kept_outputs(execution));
        TRY(copy_inputs(execution));
    }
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
        TRY(hold_kept_inputs(execution));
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
