#include "tests/unit/backends/plans.h"

Status discover_first(const DeviceSpec *spec, DeviceInfo *out_info)
{
    Arena arena = {0};
    DeviceInfos found;
    Status status = backend_discover(&arena, spec, &found);
    if (!status)
        *out_info = found.items[0];
    arena_free(&arena);
    return status;
}

const char *kernel_source(const char *body)
{
    return arena_format(scratch_arena(),
                        "typedef __INT64_TYPE__ i64;\n"
                        "typedef float loose __attribute__((aligned(1)));\n"
                        "#define IN(n) ((const loose *)buffers[n])\n"
                        "int " KERNEL_SYMBOL "(void *const *buffers, const i64 *sizes, i64 first, i64 last,\n"
                        "    void *scratch, i64 *fault) {\n"
                        "  float *y = buffers[0];\n"
                        "  for (i64 i = first; i < last; i++) { %s }\n"
                        "  return 0;\n"
                        "}\n",
                        body);
}

SizeId add_size(Plan *plan, SizeOp op, int64_t a, int64_t b)
{
    LIST_PUSH(scratch_arena(), plan->sizes, (PlanSize){op, a, b});
    return plan->sizes.count - 1;
}

SizeId add_constant(Plan *plan, int64_t value)
{
    return add_size(plan, SIZE_CONSTANT, value, 0);
}

int32_t add_buffer(Plan *plan, PlanBuffer buffer)
{
    LIST_PUSH(scratch_arena(), plan->buffers, buffer);
    return plan->buffers.count - 1;
}

PlanLaunch *add_launch(Plan *plan, PlanLaunches *launches, const char *body, const int32_t *buffers,
                       SizeId tasks)
{
    Arena *arena = scratch_arena();
    const char *stage = arena_format(arena, "stage%d", plan->kernels.count);
    PlanLaunch launch = {.stage = stage, .kernel = plan->kernels.count, .result_count = 1, .tasks = tasks};
    LIST_PUSH(arena, plan->kernels, (PlanKernel){.source = kernel_source(body), .label = stage});
    for (; *buffers >= 0; buffers++)
        LIST_PUSH(arena, launch.buffers, *buffers);
    LIST_PUSH(arena, launch.sizes, tasks);
    LIST_PUSH(arena, *launches, launch);
    return &launches->items[launches->count - 1];
}

Plan *vector_plan(void)
{
    Plan *plan = NEW(scratch_arena(), Plan);
    add_constant(plan, 0);
    add_size(plan, SIZE_INPUT_AXIS, 0, 0);
    add_constant(plan, 4);
    add_size(plan, SIZE_MUL, VECTOR_LENGTH, VECTOR_FOUR);
    PlanTensor x = {.name = "x", .type = DTYPE_F32, .rank = 1, .shape = {VECTOR_LENGTH}}, y = x;
    y.name = "y";
    LIST_PUSH(scratch_arena(), plan->inputs, x);
    LIST_PUSH(scratch_arena(), plan->outputs, y);
    add_buffer(plan, (PlanBuffer){.home = BUFFER_INPUT, .bytes = VECTOR_BYTES});
    add_buffer(plan, (PlanBuffer){.home = BUFFER_OUTPUT, .bytes = VECTOR_BYTES});
    return plan;
}

Plan *weighted_plan(void)
{
    static const float half = 0.5f;
    Plan *plan = vector_plan();
    plan->literals = &half;
    plan->literals_size = sizeof half;
    plan->slab_bytes = VECTOR_BYTES;
    SizeId sixteen = add_constant(plan, 16);
    int32_t weights = add_buffer(plan, (PlanBuffer){.home = BUFFER_SOURCE, .index = 1, .bytes = sixteen});
    int32_t bias = add_buffer(plan, (PlanBuffer){.home = BUFFER_SOURCE, .index = 17, .bytes = VECTOR_FOUR});
    int32_t literal = add_buffer(plan, (PlanBuffer){.home = BUFFER_LITERAL, .bytes = VECTOR_FOUR});
    int32_t doubled = add_buffer(plan, (PlanBuffer){.home = BUFFER_PREPARED, .bytes = sixteen, .key = {{1}}});
    int32_t scales = add_buffer(plan, (PlanBuffer){.home = BUFFER_PREPARED, .bytes = sixteen, .key = {{2}}});
    int32_t scaled = add_buffer(plan, (PlanBuffer){.home = BUFFER_SLAB, .bytes = VECTOR_BYTES});
    add_launch(plan, &plan->prepare, "y[i] = IN(1)[i] / IN(2)[0];", IDS(doubled, weights, literal),
               VECTOR_FOUR);
    add_launch(plan, &plan->prepare, "y[i] = IN(1)[i] + 1;", IDS(scales, doubled), VECTOR_FOUR);
    add_launch(plan, &plan->launches, "y[i] = IN(1)[i] * IN(2)[i % 4];", IDS(scaled, VECTOR_X, scales),
               VECTOR_LENGTH);
    add_launch(plan, &plan->launches, "y[i] = IN(1)[i] + IN(2)[0] + IN(3)[0];",
               IDS(VECTOR_Y, scaled, bias, literal), VECTOR_LENGTH);
    return plan;
}
