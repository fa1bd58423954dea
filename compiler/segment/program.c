#include "compiler/segment/program.h"

void program_add_segment(Arena *arena, Program *program, Segment segment)
{
    segment.first_size = program->size_count;
    program->size_count += segment.plan->sizes.count;
    LIST_PUSH(arena, program->segments, segment);
}

Tensor segment_output(const Segment *segment, const int64_t *sizes, int output)
{
    const PlanTensor *planned = &segment->plan->outputs.items[output];
    Tensor tensor = {.name = planned->name, .type = planned->type, .rank = planned->rank};
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.shape[axis] = sizes[segment->first_size + planned->shape[axis]];
    return tensor;
}

int segment_output_slot(const Segment *segment, int output)
{
    return segment->slots.items[segment->plan->inputs.count + output];
}

/* `slots` holds what the earlier segments would leave there, and `inputs` is only room to work in. */
static bool bind_segment(const Segment *segment, Tensor *slots, Tensor *inputs, int64_t *sizes)
{
    const Plan *plan = segment->plan;
    for (int i = 0; i < plan->inputs.count; i++)
        inputs[i] = slots[segment->slots.items[i]];
    if (!plan_bind(plan, inputs, sizes + segment->first_size))
        return false;
    for (int i = 0; i < plan->outputs.count; i++)
        slots[segment_output_slot(segment, i)] = segment_output(segment, sizes, i);
    return true;
}

bool program_bind(const Program *program, const Tensor *inputs, int64_t *out_sizes)
{
    if (program->segments.count == 1)
        return plan_bind(program->segments.items[0].plan, inputs, out_sizes);
    Arena arena = {0};
    Tensor *slots = NEW_ARRAY(&arena, Tensor, 2 * program->slot_count);
    for (int i = 0; i < program->input_count; i++)
        slots[i] = inputs[i];
    bool serves = true;
    FOR_EACH (segment, program->segments)
        serves = serves && bind_segment(segment, slots, slots + program->slot_count, out_sizes);
    arena_free(&arena);
    return serves;
}

int program_count_launches(const Program *program)
{
    int count = 0;
    FOR_EACH (segment, program->segments)
        count += segment->plan->launches.count;
    return count;
}
