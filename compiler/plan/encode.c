/* Each list comes after the lists that it refers to, so that a reference can be checked as it is read. */
#include "compiler/plan/encode.h"

#include <limits.h>

enum { PLAN_FORMAT_VERSION = 5 };

static void put_indices(Text *out, const int32_t *indices, int count)
{
    bytes_put_integer(out, count);
    for (int i = 0; i < count; i++)
        bytes_put_integer(out, indices[i]);
}

static void put_tensors(Text *out, const PlanTensor *tensors, int count)
{
    bytes_put_integer(out, count);
    for (int i = 0; i < count; i++) {
        const PlanTensor *tensor = &tensors[i];
        bytes_put_string(out, tensor->name);
        bytes_put_integer(out, tensor->type);
        put_indices(out, tensor->shape, tensor->rank);
        bytes_put_blob(out, (Bytes){tensor->pinned, tensor->pinned ? tensor->pinned_size : 0});
    }
}

static void put_buffer(Text *out, const PlanBuffer *buffer)
{
    bytes_put_integer(out, buffer->home);
    bytes_put_integer(out, buffer->bytes);
    bytes_put_string(out, buffer->name ? buffer->name : "");
    bytes_put_integer(out, buffer->type);
    if (buffer->home == BUFFER_PREPARED)
        bytes_put_hash(out, buffer->key);
    else
        bytes_put_integer(out, buffer->home == BUFFER_SLAB ? buffer->slab_offset : buffer->index);
}

static void put_provenance(Text *out, const PlanLaunch *launch)
{
    bytes_put_integer(out, launch->node);
    bytes_put_string(out, launch->node_name);
    bytes_put_integer(out, launch->spells);
    bytes_put_integer(out, launch->flips_signs);
    bytes_put_integer(out, launch->indices.count);
    FOR_EACH (index, launch->indices) {
        bytes_put_string(out, index->node);
        bytes_put_string(out, index->tensor);
        bytes_put_integer(out, index->size);
    }
}

static void put_launches(Text *out, const PlanLaunches *launches)
{
    bytes_put_integer(out, launches->count);
    FOR_EACH (launch, *launches) {
        bytes_put_string(out, launch->stage);
        bytes_put_integer(out, launch->kernel);
        put_indices(out, launch->buffers.items, launch->buffers.count);
        bytes_put_integer(out, launch->result_count);
        put_indices(out, launch->sizes.items, launch->sizes.count);
        bytes_put_integer(out, launch->tasks);
        bytes_put_integer(out, launch->scratch_bytes);
        for (int axis = 0; axis < 3; axis++) {
            bytes_put_integer(out, launch->grid[axis]);
            bytes_put_integer(out, launch->block[axis]);
        }
        put_indices(out, launch->nodes.items, launch->nodes.count);
        bytes_put_integer(out, launch->operations);
        bytes_put_integer(out, launch->touched_bytes);
        put_provenance(out, launch);
    }
}

void plan_encode(Text *out, const Plan *plan, PlanSources sources)
{
    bytes_put_integer(out, PLAN_FORMAT_VERSION);
    bytes_put_integer(out, plan->sizes.count);
    FOR_EACH (size, plan->sizes) {
        bytes_put_integer(out, size->op);
        bytes_put_integer(out, size->a);
        bytes_put_integer(out, size->b);
    }
    put_indices(out, plan->guards.items, plan->guards.count);
    bytes_put_integer(out, plan->slab_bytes);
    put_tensors(out, plan->inputs.items, plan->inputs.count);
    put_tensors(out, plan->outputs.items, plan->outputs.count);
    bytes_put_blob(out, (Bytes){plan->literals, plan->literals_size});
    bytes_put_integer(out, plan->buffers.count);
    FOR_EACH (buffer, plan->buffers)
        put_buffer(out, buffer);
    bytes_put_integer(out, plan->kernels.count);
    FOR_EACH (kernel, plan->kernels) {
        bytes_put_string(out, sources == PLAN_WITH_SOURCES ? kernel->source : NULL);
        bytes_put_string(out, kernel->label);
        bytes_put_hash(out, kernel->key);
        bytes_put_integer(out, kernel->is_hand_written);
        bytes_put_integer(out, kernel->routine);
    }
    put_launches(out, &plan->prepare);
    put_launches(out, &plan->launches);
}

typedef struct {
    Arena *arena;
    ByteReader in;
    Plan *plan;
} Decoder;

/* Reads a list's length, and then each of its items, with `get_item`. */
#define GET_LIST(decoder, list, get_item)                                                              \
    do {                                                                                               \
        int length = bytes_get_count(&(decoder)->in);                                                  \
        (list).items = arena_alloc((decoder)->arena, (size_t)length * sizeof *(list).items);           \
        for ((list).capacity = length; (list).count < length && !(decoder)->in.failed; (list).count++) \
            (list).items[(list).count] = get_item(decoder);                                            \
    } while (0)

static void require(Decoder *decoder, bool condition)
{
    if (!condition)
        decoder->in.failed = true;
}

static const char *get_name(Decoder *decoder)
{
    const char *name = bytes_get_string(&decoder->in);
    return name ? name : "";
}

static SizeId get_size_id(Decoder *decoder)
{
    return bytes_get_index(&decoder->in, decoder->plan->sizes.count);
}

static int32_t get_buffer_id(Decoder *decoder)
{
    return bytes_get_index(&decoder->in, decoder->plan->buffers.count);
}

static int32_t get_node(Decoder *decoder)
{
    return bytes_get_index(&decoder->in, INT_MAX);
}

/* The table so far holds only earlier entries, so there can be no cycle. */
static PlanSize get_size(Decoder *decoder)
{
    PlanSize size = {.op = (SizeOp)bytes_get_index(&decoder->in, SIZE_EQUAL + 1)};
    bool is_leaf = size.op < SIZE_ADD;
    size.a = is_leaf ? bytes_get_integer(&decoder->in) : get_size_id(decoder);
    size.b = is_leaf ? bytes_get_integer(&decoder->in) : get_size_id(decoder);
    return size;
}

static PlanTensor get_tensor(Decoder *decoder)
{
    PlanTensor tensor = {.name = get_name(decoder)};
    tensor.type = (DType)bytes_get_index(&decoder->in, DTYPE_COUNT);
    tensor.rank = bytes_get_index(&decoder->in, MAX_RANK + 1);
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.shape[axis] = get_size_id(decoder);
    Bytes pinned = bytes_get_blob(&decoder->in);
    tensor.pinned = pinned.size ? pinned.data : NULL;
    tensor.pinned_size = pinned.size;
    return tensor;
}

static PlanBuffer get_buffer(Decoder *decoder)
{
    const Plan *plan = decoder->plan;
    PlanBuffer buffer = {.home = (BufferHome)bytes_get_index(&decoder->in, BUFFER_PREPARED + 1)};
    buffer.bytes = get_size_id(decoder);
    buffer.name = get_name(decoder);
    buffer.type = (DType)bytes_get_index(&decoder->in, DTYPE_COUNT);
    switch (buffer.home) {
    case BUFFER_INPUT: buffer.index = bytes_get_index(&decoder->in, plan->inputs.count); break;
    case BUFFER_OUTPUT: buffer.index = bytes_get_index(&decoder->in, plan->outputs.count); break;
    case BUFFER_SLAB: buffer.slab_offset = get_size_id(decoder); break;
    case BUFFER_SOURCE:
    case BUFFER_LITERAL: buffer.index = bytes_get_integer(&decoder->in); break;
    case BUFFER_PREPARED: buffer.key = bytes_get_hash(&decoder->in); break;
    }
    require(decoder, buffer.index >= 0);
    require(decoder, buffer.home != BUFFER_LITERAL || (size_t)buffer.index <= plan->literals_size);
    return buffer;
}

static PlanKernel get_kernel(Decoder *decoder)
{
    PlanKernel kernel = {.source = bytes_get_string(&decoder->in)};
    kernel.label = get_name(decoder);
    kernel.key = bytes_get_hash(&decoder->in);
    kernel.is_hand_written = bytes_get_index(&decoder->in, 2);
    kernel.routine = (VendorRoutine)bytes_get_index(&decoder->in, VENDOR_ROUTINE_COUNT);
    return kernel;
}

static PlanIndex get_index(Decoder *decoder)
{
    PlanIndex index = {.node = get_name(decoder)};
    index.tensor = get_name(decoder);
    index.size = get_size_id(decoder);
    return index;
}

static void get_provenance(Decoder *decoder, PlanLaunch *launch)
{
    launch->node = get_node(decoder);
    launch->node_name = bytes_get_string(&decoder->in);
    launch->spells = (NonFinite)bytes_get_index(&decoder->in, NON_FINITE_ALL + 1);
    launch->flips_signs = bytes_get_index(&decoder->in, 2);
    GET_LIST(decoder, launch->indices, get_index);
}

static PlanLaunch get_launch(Decoder *decoder)
{
    PlanLaunch launch = {.stage = get_name(decoder)};
    launch.kernel = bytes_get_index(&decoder->in, decoder->plan->kernels.count);
    GET_LIST(decoder, launch.buffers, get_buffer_id);
    launch.result_count = bytes_get_index(&decoder->in, launch.buffers.count + 1);
    GET_LIST(decoder, launch.sizes, get_size_id);
    launch.tasks = get_size_id(decoder);
    launch.scratch_bytes = get_size_id(decoder);
    for (int axis = 0; axis < 3; axis++) {
        launch.grid[axis] = get_size_id(decoder);
        launch.block[axis] = get_size_id(decoder);
    }
    GET_LIST(decoder, launch.nodes, get_node);
    launch.operations = get_size_id(decoder);
    launch.touched_bytes = get_size_id(decoder);
    get_provenance(decoder, &launch);
    require(decoder, launch.result_count > 0);
    return launch;
}

static void get_lists(Decoder *decoder)
{
    Plan *plan = decoder->plan;
    GET_LIST(decoder, plan->sizes, get_size);
    GET_LIST(decoder, plan->guards, get_size_id);
    plan->slab_bytes = get_size_id(decoder);
    GET_LIST(decoder, plan->inputs, get_tensor);
    GET_LIST(decoder, plan->outputs, get_tensor);
    Bytes literals = bytes_get_blob(&decoder->in);
    plan->literals = literals.data;
    plan->literals_size = literals.size;
    GET_LIST(decoder, plan->buffers, get_buffer);
    GET_LIST(decoder, plan->kernels, get_kernel);
    GET_LIST(decoder, plan->prepare, get_launch);
    GET_LIST(decoder, plan->launches, get_launch);
}

static bool inputs_have(const Plan *plan, PlanSize size)
{
    if (size.a < 0 || size.a >= plan->inputs.count || size.b < 0)
        return false;
    const PlanTensor *input = &plan->inputs.items[size.a];
    return size.op == SIZE_INPUT_AXIS ? size.b < input->rank : input->type == DTYPE_I64;
}

static Status check_input_axes(const Plan *plan)
{
    FOR_EACH (size, plan->sizes)
        if ((size->op == SIZE_INPUT_AXIS || size->op == SIZE_INPUT_ELEMENT) && !inputs_have(plan, *size))
            return status_error(STATUS_DATA_LOSS, "a plan's size names an axis that its inputs lack");
    return OK;
}

/* `prepared` says which buffers earlier prepare launches have written. */
static Status check_launch(const Plan *plan, const PlanLaunch *launch, bool prepares, bool *prepared)
{
    for (int i = launch->result_count; i < launch->buffers.count; i++) {
        int32_t id = launch->buffers.items[i];
        BufferHome home = plan->buffers.items[id].home;
        bool per_run = home == BUFFER_INPUT || home == BUFFER_OUTPUT || home == BUFFER_SLAB;
        if (home == BUFFER_PREPARED ? !prepared[id] : prepares && per_run)
            return status_error(STATUS_DATA_LOSS, "%s reads a buffer that is not there yet", launch->stage);
    }
    for (int i = 0; i < launch->result_count; i++) {
        int32_t result = launch->buffers.items[i];
        BufferHome home = plan->buffers.items[result].home;
        if (prepares ? home != BUFFER_PREPARED || i > 0 : home != BUFFER_OUTPUT && home != BUFFER_SLAB)
            return status_error(STATUS_DATA_LOSS, "%s writes a buffer that it may only read", launch->stage);
        prepared[result] = prepares;
    }
    return OK;
}

Status plan_decode(Arena *arena, Bytes bytes, Plan **out_plan)
{
    Plan *plan = NEW(arena, Plan);
    Decoder decoder = {arena, {.rest = bytes}, plan};
    require(&decoder, bytes_get_integer(&decoder.in) == PLAN_FORMAT_VERSION);
    get_lists(&decoder);
    if (!bytes_finished(&decoder.in))
        return status_error(STATUS_DATA_LOSS, "a plan is damaged at byte %zu of %zu",
                            bytes.size - decoder.in.rest.size, bytes.size);

    TRY(check_input_axes(plan));
    bool *prepared = NEW_ARRAY(arena, bool, plan->buffers.count);
    FOR_EACH (launch, plan->prepare)
        TRY(check_launch(plan, launch, true, prepared));
    FOR_EACH (launch, plan->launches)
        TRY(check_launch(plan, launch, false, prepared));
    *out_plan = plan;
    return OK;
}
