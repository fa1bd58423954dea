#include "daemon/service/cargo.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "daemon/service/handover.h"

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
Status cargo_hold_kept_inputs(Execution *execution)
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

const KeptBuffer *cargo_kept_buffers(const Execution *execution)
{
    if (!execution->kept)
        return NULL;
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

/* ---- The region ---- */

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
    return caller_take_region(execution->invocation.caller, size, &execution->region);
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

Status cargo_load(Execution *execution)
{
    if (execution->kept)
        TRY(create_kept_outputs(execution));
    return copy_inputs(execution);
}

void cargo_release(const Execution *execution)
{
    for (int i = 0; i < execution->kept_count; i++)
        kept_release(execution->kept[i]);
    free(execution->kept);
    if (execution->region)
        fleet_give_back(&execution->daemon->fleet, execution->region);
}
