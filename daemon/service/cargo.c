#include "daemon/service/cargo.h"

#include <stdlib.h>
#include <string.h>

#include "backends/buffer.h"
#include "common/clock.h"
#include "common/integer.h"
#include "daemon/service/handover.h"
#include "daemon/service/room.h"

static int output_slot(const Execution *execution, int place)
{
    return execution_program(execution)->input_count + place;
}

static char *place_in_region(const Execution *execution, int slot)
{
    return (char *)execution->region->memory.data + execution->offsets[slot];
}

Tensor cargo_input(const Execution *execution, int place)
{
    Tensor tensor = execution->invocation.inputs[place];
    tensor.data = place_in_region(execution, place);
    return tensor;
}

Tensor execution_output(const Execution *execution, int place)
{
    Tensor tensor = execution->slots[output_slot(execution, place)];
    if (!execution_kept_output(execution, place))
        tensor.data = place_in_region(execution, output_slot(execution, place));
    return tensor;
}

Tensor cargo_segment_output(const Execution *execution, int segment, int output)
{
    const Segment *maker = &execution_program(execution)->segments.items[segment];
    Tensor tensor = segment_output(maker, execution->query.sizes, output);
    tensor.data = place_in_region(execution, segment_output_slot(maker, output));
    return tensor;
}

/* ---- Kept tensors ---- */

static KeptTensor **kept_outputs(const Execution *execution)
{
    return execution->kept + execution->invocation.call.input_count;
}

static KeptTensor *kept_at(const Execution *execution, int slot)
{
    const Program *program = execution_program(execution);
    if (!execution->kept)
        return NULL;
    if (slot < execution->invocation.call.input_count)
        return execution->kept[slot];
    bool is_result = slot >= program->input_count && program->part.kind == PART_LAST;
    return is_result ? kept_outputs(execution)[slot - program->input_count] : NULL;
}

const KeptTensor *execution_kept_output(const Execution *execution, int place)
{
    return kept_at(execution, output_slot(execution, place));
}

/* The list is on the heap, since it is still needed after the reply. */
Status cargo_hold_kept_inputs(Execution *execution)
{
    const Signature *signature = &execution->invocation.signature;
    int count = execution->invocation.call.input_count + signature->outputs.count;
    execution->kept = calloc((size_t)count, sizeof(KeptTensor *));
    if (!execution->kept)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
    execution->kept_count = count;
    FOR_EACH (given, execution->invocation.handles)
        execution->kept[given->place] = kept_retain(given->tensor);
    return OK;
}

/* Every program gives outputs of the same shapes, so an execution that is placed again has them already. */
static Status create_kept_outputs(Execution *execution)
{
    const Invocation *invocation = &execution->invocation;
    for (int place = 0; place < execution_program(execution)->output_count; place++) {
        KeptTensor **output = &kept_outputs(execution)[place];
        if (invocation_keeps(invocation, place) && !*output)
            TRY(kept_create(&execution->daemon->fleet.kept, &invocation->caller->client->tenant,
                            invocation->home, &execution->slots[output_slot(execution, place)], output));
    }
    return OK;
}

/* A request with kept tensors is one segment, whose tensors are the slots in order. */
static void name_kept_buffers(Execution *execution)
{
    int count = execution_program(execution)->slot_count;
    KeptBuffer *buffers = NEW_ARRAY(execution->query.arena, KeptBuffer, count);
    for (int slot = 0; slot < count; slot++)
        if (kept_at(execution, slot))
            buffers[slot] = kept_at(execution, slot)->buffer;
    execution->kept_buffers = buffers;
}

void execution_keep_outputs(Execution *execution)
{
    if (!execution->kept)
        return;
    int count = execution_program(execution)->output_count;
    for (int place = 0; place < count; place++) {
        const KeptTensor *output = kept_outputs(execution)[place];
        if (output && output->value.data)
            memcpy(output->value.data, place_in_region(execution, output_slot(execution, place)),
                   (size_t)output->buffer.bytes);
    }
    handover_publish(execution->call, kept_outputs(execution), count);
}

/* ---- The region ---- */

/* The size of one with too many elements is negative, and so the largest as an unsigned number. */
static void measure_slots(Execution *execution)
{
    const Program *program = execution_program(execution);
    Tensor *slots = execution->slots = NEW_ARRAY(execution->query.arena, Tensor, program->slot_count);
    for (int i = 0; i < program->input_count; i++)
        slots[i] = execution->query.task.request.call.inputs[i];
    FOR_EACH (segment, program->segments) {
        for (int i = 0; i < segment->plan->outputs.count; i++) {
            Tensor output = segment_output(segment, execution->query.sizes, i);
            Tensor *slot = &slots[segment_output_slot(segment, i)];
            if (!slot->name || (uint64_t)tensor_bytes(&output) > (uint64_t)tensor_bytes(slot))
                *slot = output;
        }
    }
}

/* Of kept tensors, only small outputs have a place in it: the daemon needs their values. */
static bool is_in_region(const Execution *execution, int slot)
{
    const KeptTensor *kept = kept_at(execution, slot);
    return !kept || (slot >= output_slot(execution, 0) && kept->value.data);
}

static int64_t bytes_of_slot(const Execution *execution, int slot)
{
    int64_t bytes = tensor_bytes(&execution->slots[slot]);
    int copies = slot < output_slot(execution, 0)
                     ? 1
                     : loop_copies(&execution->loop, slot - output_slot(execution, 0));
    return saturating_multiply(buffer_align(bytes), copies);
}

static void place_slot(Execution *execution, Room *room, int slot)
{
    execution->offsets[slot] =
        is_in_region(execution, slot) ? room_place(room, bytes_of_slot(execution, slot)) : NOT_IN_REGION;
}

/* The inputs and what is carried keep their places, whatever the program. */
static void place_slots(Execution *execution)
{
    Arena *arena = execution->query.arena;
    const Program *program = execution_program(execution);
    execution->offsets = NEW_ARRAY(arena, int64_t, program->slot_count);
    Room room = {0};
    int slot = 0;
    while (slot < execution->invocation.call.input_count)
        place_slot(execution, &room, slot++);
    FOR_EACH (carried, execution->carried.tensors)
        execution->offsets[slot++] = carried->offset;
    room = room_around(arena, room.end, &execution->carried);
    while (slot < program->slot_count)
        place_slot(execution, &room, slot++);
    execution->region_bytes = room.end;
}

static void list_offsets(Execution *execution)
{
    Arena *arena = execution->query.arena;
    const Program *program = execution_program(execution);
    execution->segment_offsets = NEW_ARRAY(arena, int64_t *, program->segments.count);
    for (int i = 0; i < program->segments.count; i++) {
        Slots slots = program->segments.items[i].slots;
        int64_t *offsets = execution->segment_offsets[i] = NEW_ARRAY(arena, int64_t, slots.count);
        FOR_EACH (slot, slots)
            *offsets++ = execution->offsets[*slot];
    }
}

Status cargo_lay_out(Execution *execution)
{
    measure_slots(execution);
    execution->loop = carried_plan_turns(execution->query.arena, execution);
    if (execution->kept && execution_program(execution)->part.kind == PART_LAST)
        TRY(create_kept_outputs(execution));
    if (execution->kept)
        name_kept_buffers(execution);
    place_slots(execution);
    list_offsets(execution);
    return OK;
}

/* Only now is the outputs' size known, so raw inputs have stayed in gRPC's buffers, to be copied just once.
 */
static void copy_inputs(Execution *execution)
{
    const Invocation *invocation = &execution->invocation;
    for (int i = 0; i < invocation->call.input_count; i++) {
        const Tensor *input = &invocation->inputs[i];
        if (kept_at(execution, i))
            continue;
        if (input->data)
            memcpy(place_in_region(execution, i), input->data, (size_t)tensor_bytes(input));
        else
            rpc_span_copy(invocation->raw[i], place_in_region(execution, i));
    }
    if (execution->call)
        rpc_call_free_raw(execution->call);
}

Status cargo_load(Execution *execution)
{
    Region *old = execution->region, *region;
    if (old && (int64_t)old->memory.size >= execution->region_bytes)
        return OK;
    int64_t started_at = clock_now();
    TRY(caller_take_region(execution->invocation.caller, execution->region_bytes, &region));
    execution->region = region;
    if (old) {
        memcpy(region->memory.data, old->memory.data, old->memory.size);
        fleet_give_back(&execution->daemon->fleet, old);
    } else {
        copy_inputs(execution);
    }
    execution->input_time += clock_now() - started_at;
    return OK;
}

Status cargo_extend(Execution *execution, int64_t bytes, int64_t *out_offset)
{
    *out_offset = region_place(&execution->region_bytes, bytes);
    return cargo_load(execution);
}

void cargo_release(const Execution *execution)
{
    for (int i = 0; i < execution->kept_count; i++)
        kept_release(execution->kept[i]);
    free(execution->kept);
    if (execution->region)
        fleet_give_back(&execution->daemon->fleet, execution->region);
}
