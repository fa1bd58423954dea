#include "daemon/service/batch_cargo.h"

#include <string.h>

#include "daemon/service/driver.h"

static char *place_in(const Region *region, int64_t offset)
{
    return (char *)region->memory.data + offset;
}

static Tensor output_type(const BatchCargo *cargo, int place)
{
    const PlanTensor *planned = &cargo->plan->outputs.items[place];
    Tensor tensor = {.type = planned->type, .rank = planned->rank};
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.shape[axis] = cargo->sizes[planned->shape[axis]];
    return tensor;
}

/* The compiler is shown the values of any small input, though those of a batched one may decide nothing. */
Tensor *batch_inputs(Arena *arena, const Members *members, int64_t rows)
{
    static char zeros[SMALL_TENSOR_BYTES];
    const Invocation *leader = &members->items[0]->invocation;
    Tensor *inputs = arena_copy(arena, leader->inputs, sizeof *inputs * (size_t)leader->call.input_count);
    for (int i = 0; i < leader->call.input_count; i++) {
        if (!input_set_has(members->batched, i))
            continue;
        inputs[i].shape[0] = rows;
        inputs[i].data = tensor_bytes(&inputs[i]) <= SMALL_TENSOR_BYTES ? zeros : NULL;
    }
    return inputs;
}

static bool is_part(const Tensor *part, int64_t part_rows, const Tensor *whole, int64_t rows)
{
    if (part->type != whole->type || part->rank != whole->rank || whole->shape[0] % rows != 0)
        return false;
    for (int axis = 1; axis < whole->rank; axis++)
        if (part->shape[axis] != whole->shape[axis])
            return false;
    return part->shape[0] == whole->shape[0] / rows * part_rows;
}

bool batch_cargo_lay_out(Arena *arena, BatchCargo *cargo, const Members *members, const Tensor *inputs)
{
    const Plan *plan = cargo->plan;
    cargo->offsets = NEW_ARRAY(arena, int64_t, plan->inputs.count + plan->outputs.count);
    for (int i = 0; i < plan->inputs.count; i++)
        cargo->offsets[i] = region_place(&cargo->bytes, tensor_bytes(&inputs[i]));
    for (int i = 0; i < plan->outputs.count; i++) {
        Tensor whole = output_type(cargo, i);
        cargo->offsets[plan->inputs.count + i] = region_place(&cargo->bytes, tensor_bytes(&whole));
        for (Execution *const *member = members->items; member < members->items + members->count; member++) {
            Tensor part = execution_output(*member, i);
            if (!is_part(&part, request_rows(*member, members->batched), &whole, cargo->rows))
                return false;
        }
    }
    cargo->memory =
        driver_run_memory(plan, cargo->sizes, members->items[0]->run.target->threads, cargo->bytes);
    return true;
}

void batch_cargo_join(const BatchCargo *cargo, const Members *members)
{
    for (int i = 0; i < cargo->plan->inputs.count; i++) {
        char *next = place_in(cargo->region, cargo->offsets[i]);
        for (int m = 0; m < (input_set_has(members->batched, i) ? members->count : 1); m++) {
            const Execution *member = members->items[m];
            size_t bytes = (size_t)tensor_bytes(&member->invocation.inputs[i]);
            memcpy(next, place_in(member->region, member->offsets[i]), bytes);
            next += bytes;
        }
    }
}

void batch_cargo_split(const BatchCargo *cargo, const Execution *member, int64_t first_row)
{
    for (int i = 0; i < cargo->plan->outputs.count; i++) {
        Tensor whole = output_type(cargo, i), part = execution_output(member, i);
        int64_t offset =
            cargo->offsets[cargo->plan->inputs.count + i] + tensor_bytes(&whole) / cargo->rows * first_row;
        memcpy(part.data, place_in(cargo->region, offset), (size_t)tensor_bytes(&part));
    }
}
