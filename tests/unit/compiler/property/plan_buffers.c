#include "tests/unit/compiler/property/plan_buffers.h"

#include <inttypes.h>

#include "backends/buffer.h"

Status buffer_contents(const Plan *plan, SourceFile file, const PlanBuffer *buffer, const Tensor *inputs,
                       const int64_t *sizes, const void **out_contents)
{
    int64_t bytes = sizes[buffer->bytes];
    if (buffer->home == BUFFER_INPUT && bytes != tensor_bytes(&inputs[buffer->index]))
        return status_error(STATUS_INTERNAL, "a buffer is not among the inputs given");
    if (buffer->home == BUFFER_SLAB &&
        !buffer_fits(sizes[buffer->slab_offset], bytes, sizes[plan->slab_bytes]))
        return status_error(STATUS_INTERNAL, "a buffer lies outside the slab");
    switch (buffer->home) {
    case BUFFER_INPUT: *out_contents = inputs[buffer->index].data; break;
    case BUFFER_SOURCE: *out_contents = file.bytes + buffer->index; break;
    case BUFFER_LITERAL: *out_contents = (const char *)plan->literals + buffer->index; break;
    default: *out_contents = NULL; break;
    }
    return OK;
}

const int64_t *launch_sizes(Arena *arena, const PlanLaunch *launch, const int64_t *sizes)
{
    int64_t *values = NEW_ARRAY(arena, int64_t, launch->sizes.count);
    for (int i = 0; i < launch->sizes.count; i++)
        values[i] = sizes[launch->sizes.items[i]];
    return values;
}

Status describe_fault(KernelFault fault)
{
    return status_error(STATUS_INVALID_ARGUMENT, "index %" PRId64 " is out of range for a size of %" PRId64,
                        fault.index, fault.size);
}

Status describe_output(const Plan *plan, const PlanBuffer *buffer, const int64_t *sizes, Tensor *out_tensor)
{
    const PlanTensor *output = &plan->outputs.items[buffer->index];
    *out_tensor = (Tensor){.name = output->name, .type = output->type, .rank = output->rank};
    for (int axis = 0; axis < output->rank; axis++)
        out_tensor->shape[axis] = sizes[output->shape[axis]];
    if (tensor_bytes(out_tensor) != sizes[buffer->bytes])
        return status_error(STATUS_INTERNAL, "the buffer of \"%s\" is not the size of its shape",
                            output->name);
    return OK;
}
