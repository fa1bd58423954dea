#include "tests/unit/backends/trial.h"

#include "compiler/compile.h"

enum { NAN_BYTE = 0xff, FIRST_FILLER = 1000 };

#define PLAIN_TYPES(X) \
    X(BOOL, bool)      \
    X(I8, int8_t)      \
    X(I16, int16_t)    \
    X(I32, int32_t)    \
    X(I64, int64_t)    \
    X(U8, uint8_t) X(U16, uint16_t) X(U32, uint32_t) X(U64, uint64_t) X(F32, float) X(F64, double)

double element_at(const Tensor *tensor, int64_t place)
{
    switch (tensor->type == DTYPE_BOOL ? DTYPE_U8 : tensor->type) { /* a stray byte must show as it is */
#define X(id, Type) \
    case DTYPE_##id: return (double)((const Type *)tensor->data)[place];
        PLAIN_TYPES(X)
#undef X
    case DTYPE_F16: return f16_to_float(((const uint16_t *)tensor->data)[place]);
    default: return bf16_to_float(((const uint16_t *)tensor->data)[place]);
    }
}

void element_set(const Tensor *tensor, int64_t place, double value)
{
    switch (tensor->type) {
#define X(id, Type) \
    case DTYPE_##id: ((Type *)tensor->data)[place] = (Type)value; break;
        PLAIN_TYPES(X)
#undef X
    case DTYPE_F16: ((uint16_t *)tensor->data)[place] = f16_from_float((float)value); break;
    default: ((uint16_t *)tensor->data)[place] = bf16_from_float((float)value);
    }
}

void assert_element(const Tensor *tensor, int64_t place, double expected)
{
    if (element_at(tensor, place) != expected)
        fail_msg("element %ld of %s is %.17g, and should be %.17g", (long)place, tensor->name,
                 element_at(tensor, place), expected);
}

Tensor sample_tensor(DType type, int rank, const int64_t *shape)
{
    static uint32_t state;
    Tensor tensor = {.type = type, .rank = rank};
    memcpy(tensor.shape, shape, (size_t)rank * sizeof *shape);
    tensor.data = arena_alloc(scratch_arena(), (size_t)tensor_bytes(&tensor));
    int least = dtype_kind(type) == NUMBER_UNSIGNED ? 0 : -4;
    for (int64_t i = 0; i < tensor_count(&tensor); i++) {
        state = state * 1664525 + 1013904223;
        element_set(&tensor, i, least + (int)((state >> 16) % 9));
    }
    return tensor;
}

FunctionCall op_call(const char *source, int count, const Tensor *inputs)
{
    return (FunctionCall){
        .kind = FUNCTION_OP,
        .file = {"f.op", source, strlen(source)},
        .name = "f",
        .inputs = arena_copy(scratch_arena(), inputs, (size_t)count * sizeof *inputs),
        .input_count = count,
    };
}

/* Kept buffers take all the memory that there is, and leave their contents in the pool when they go. */
static void fill_free_memory(void)
{
    Region *region = rig_region(TRIAL_PART);
    memset(region->memory.data, NAN_BYTE, TRIAL_PART);
    int64_t ids[TRIAL_MEMORY / TRIAL_PART];
    for (int i = 0; i < COUNT_OF(ids); i++) {
        ids[i] = FIRST_FILLER + i;
        assert_ok(rig_copy((KeptBuffer){ids[i], TRIAL_PART}, region, 0, TRIAL_PART, true));
    }
    rig_free(ids, COUNT_OF(ids));
}

static Tensor output_of(const PlanTensor *planned, const int64_t *sizes)
{
    Tensor output = {.name = planned->name, .type = planned->type, .rank = planned->rank};
    for (int axis = 0; axis < planned->rank; axis++)
        output.shape[axis] = sizes[planned->shape[axis]];
    return output;
}

static Region *region_to_keep(int64_t bytes)
{
    Region *region;
    assert_ok(region_take(&rig.regions, bytes, &region));
    return region;
}

static Trial lay_out(const Plan *plan, const Tensor *inputs, Region *(*find_region)(int64_t bytes))
{
    Arena *arena = scratch_arena();
    int first_output = plan->inputs.count, count = first_output + plan->outputs.count;
    int64_t *sizes = NEW_ARRAY(arena, int64_t, plan->sizes.count);
    assert_true(plan_bind(plan, inputs, sizes));
    Tensor *tensors = NEW_ARRAY(arena, Tensor, count);
    int64_t *offsets = NEW_ARRAY(arena, int64_t, count), end = 0;
    for (int i = 0; i < count; i++) {
        tensors[i] = i < first_output ? inputs[i] : output_of(&plan->outputs.items[i - first_output], sizes);
        offsets[i] = region_place(&end, tensor_bytes(&tensors[i]));
    }

    Region *region = find_region(end);
    memset(region->memory.data, NAN_BYTE, (size_t)end);
    for (int i = 0; i < count; i++) {
        tensors[i].data = (char *)region->memory.data + offsets[i];
        if (i < first_output)
            memcpy(tensors[i].data, inputs[i].data, (size_t)tensor_bytes(&inputs[i]));
    }
    KeptBuffer *kept = NEW_ARRAY(arena, KeptBuffer, count);
    RunCommand run = {sizes,       plan->sizes.count, region, offsets, count, .last = plan->launches.count,
                      .kept = kept};
    WorkerCommand command = {.kind = COMMAND_RUN, .plan = TRIAL_PLAN, .run = run};
    return (Trial){plan, command, offsets, kept, tensors, tensors + first_output};
}

Status trial_load(FunctionCall call, Trial *out_trial)
{
    Plan *plan;
    TRY(compile_function(scratch_arena(), &(CompileRequest){.call = call, .target = rig.device.target},
                         &plan));
    rig_drop(TRIAL_PLAN);
    fill_free_memory();
    TRY(rig_load(TRIAL_PLAN, plan, "f", (Bytes){call.file.bytes, call.file.size}));
    *out_trial = lay_out(plan, call.inputs, rig_region);
    return OK;
}

Trial trial_ready(FunctionCall call)
{
    Trial trial = {0};
    assert_ok(trial_load(call, &trial));
    return trial;
}

Trial trial_beside(const Trial *trial, const Tensor *inputs)
{
    Region *own = region_to_keep((int64_t)trial->command.run.region->memory.size);
    Trial other = lay_out(trial->plan, inputs, region_to_keep);
    region_give_back(&rig.regions, own);
    return other;
}

void trial_end_beside(const Trial *trial)
{
    region_give_back(&rig.regions, (Region *)trial->command.run.region);
}

Status trial_ask(const Trial *trial)
{
    return rig_ask(trial->command).status;
}

Trial trial_run(FunctionCall call)
{
    Trial trial = trial_ready(call);
    assert_ok(trial_ask(&trial));
    return trial;
}
