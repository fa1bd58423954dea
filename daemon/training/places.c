#include "daemon/training/places.h"

#include "daemon/training/holdings.h"
#include "daemon/training/plans.h"

static const Place in_area = {.offset = NOT_IN_REGION};

static bool is_in_area(Place place)
{
    return place.offset == NOT_IN_REGION && !place.kept.id;
}

static Place on_board(int64_t offset)
{
    return (Place){.offset = offset};
}

static Place in_holding(const Replica *replica, int holding, int side)
{
    return (Place){NOT_IN_REGION, replica->holdings.items[holding].sides[side]->buffer};
}

/* `item` counts what is learned, and then the moments. */
static Place place_in_state(const Replica *replica, int item, int side)
{
    const Training *training = replica->training;
    return training_is_divided(training)
               ? on_board(board_learned_offset(training, side) + training->starts[item])
               : in_holding(replica, item, side);
}

/* Every part finds the same statistics, and the first one's are taken. */
static Place place_model_output(const Replica *replica, int item)
{
    const Training *training = replica->training;
    if (training->step.kind == STEP_WHOLE || (item >= training->learned.weight_count && replica->index == 0))
        return place_in_state(replica, item, !training->side);
    return on_board(board_gradient_offset(training, replica->index) + training->starts[item]);
}

static Place place_model_slot(const Replica *replica, const Program *program, int slot)
{
    const Training *training = replica->training;
    int state_count = program->input_count - FIRST_LEARNED_INPUT - training_input_count(training);
    int input = slot - FIRST_LEARNED_INPUT, output = slot - program->input_count - 1;
    if (input >= 0 && input < state_count)
        return place_in_state(replica, input, training->side);
    if (output >= 0 && output < state_count && training->step.kind != STEP_EVALUATE)
        return place_model_output(replica, output);
    return in_area;
}

static Place place_update_slot(const Replica *replica, const Program *program, int slot)
{
    const Training *training = replica->training;
    if (slot == CONTROLS_INPUT)
        return in_area;
    bool is_output = slot >= program->input_count;
    int item = is_output ? slot - program->input_count + SHARD_INPUT : slot,
        side = training->side ^ is_output;
    int moment = item - FIRST_SHARD_MOMENT, part = moment - replica->holdings.count;
    int64_t shard = replica->holdings.items[0].offset - image_moment_offset(training, 0);
    if (item == SHARD_INPUT)
        return on_board(board_learned_offset(training, side) + shard);
    return part < 0 ? in_holding(replica, moment, side)
                    : on_board(board_gradient_offset(training, part) + shard);
}

static Place place_slot(Replica *replica, int slot)
{
    bool updates = replica->training->step.kind == STEP_UPDATE;
    return (updates ? place_update_slot : place_model_slot)(replica, program_of(replica), slot);
}

/* A size that is too large is negative, and so the largest as an unsigned number. */
static int64_t *measure_slots(StepPlan *plan)
{
    const Program *program = plan->query.plan->program;
    int64_t *bytes = NEW_ARRAY(&plan->arena, int64_t, program->slot_count);
    for (int slot = 0; slot < program->input_count; slot++)
        bytes[slot] = tensor_bytes(&plan->query.task.request.call.inputs[slot]);
    FOR_EACH (segment, program->segments) {
        for (int i = 0; i < segment->plan->outputs.count; i++) {
            Tensor output = segment_output(segment, plan->query.sizes, i);
            int64_t *most = &bytes[segment_output_slot(segment, i)];
            if ((uint64_t)tensor_bytes(&output) > (uint64_t)*most)
                *most = tensor_bytes(&output);
        }
    }
    return bytes;
}

void places_lay_out_area(Replica *replica)
{
    StepPlan *plan = plan_of(replica);
    int count = program_of(replica)->slot_count;
    const int64_t *bytes = measure_slots(plan);
    plan->area_offsets = NEW_ARRAY(&plan->arena, int64_t, count);
    plan->offsets = NEW_ARRAY(&plan->arena, int64_t, count);
    plan->kept = NEW_ARRAY(&plan->arena, KeptBuffer, count);
    plan->area_bytes = 0;
    for (int slot = 0; slot < count; slot++)
        if (is_in_area(place_slot(replica, slot)))
            plan->area_offsets[slot] = region_place(&plan->area_bytes, bytes[slot]);
}

Place places_find(Replica *replica, int slot)
{
    Place place = place_slot(replica, slot);
    return is_in_area(place) ? on_board(board_area_offset(replica->training, replica->index) +
                                        plan_of(replica)->area_offsets[slot])
                             : place;
}

void *places_data(Replica *replica, int slot)
{
    return (char *)replica->training->board->memory.data + places_find(replica, slot).offset;
}
