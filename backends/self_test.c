/* This is the one place where a back end calls the compiler, and where a worker compiles. Only kernels that
 * were generated for this very device can show that the dialect, the toolchain and the driver agree. The op
 * is our own and small, so it needs none of a compile process's limits.
 *
 * Every value is a small whole number, so each answer is exact, in whatever order it is summed. */
#include "backends/self_test.h"

#include <inttypes.h>
#include <string.h>

#include "common/float_element.h"
#include "common/log.h"
#include "compiler/compile.h"

static const char op_source[] = "op self_test(x: f32[n], rows: f32[r, s], a: f32[m, p], b: f32[p, q])\n"
                                "    -> (elementwise: f32[n], reduction: f32[r], product: f32[m, q]) {\n"
                                "  elementwise[i] = x[i] * x[i] + 1\n"
                                "  reduction[i] = sum[k < s](rows[i, k])\n"
                                "  product[i, j] = sum[k < p](a[i, k] * b[k, j])\n"
                                "}\n";

enum { INPUT_X, INPUT_ROWS, INPUT_A, INPUT_B, INPUT_COUNT };
enum { OUTPUT_ELEMENTWISE, OUTPUT_REDUCTION, OUTPUT_PRODUCT, OUTPUT_COUNT };

/* Each takes more than one block or tile, and leaves the last one part full. */
enum { LENGTH = 4100, ROW_COUNT = 5, ROW_LENGTH = 1100, HEIGHT = 131, DEPTH = 37, WIDTH = 133 };

enum { NAN_BYTE = 0xff };

typedef struct {
    void *memory;
    int64_t bytes;
} Allocation;

typedef struct {
    Arena arena;
    const Backend *backend;
    Device *device;
    Target target;
    LIST(Allocation) allocations;
    LIST(DeviceKernel *) kernels;
} Test;

/* A tensor on the device, with the values that it was given or should be found to have. */
typedef struct {
    DType type;
    int64_t count;
    double *values;
    DeviceAddress address;
} Values;

static void encode(DType type, double value, void *out_element)
{
    float single = (float)value;
    uint16_t half = type == DTYPE_F16 ? f16_from_float(single) : bf16_from_float(single);
    const void *element = type == DTYPE_F64 ? (void *)&value : type == DTYPE_F32 ? (void *)&single : &half;
    memcpy(out_element, element, (size_t)dtype_size(type));
}

/* The memory holds `data`, or if that is NULL, NaNs. */
static Status make_buffer(Test *test, const void *data, int64_t bytes, DeviceAddress *out_address)
{
    *out_address = (DeviceAddress){0};
    if (bytes == 0)
        return OK;
    TRY(test->backend->allocate(test->device, bytes, &out_address->memory));
    LIST_PUSH(&test->arena, test->allocations, ((Allocation){out_address->memory, bytes}));
    return data ? test->backend->copy_in(test->device, *out_address, data, bytes)
                : test->backend->fill(test->device, *out_address, NAN_BYTE, bytes);
}

/* Its values are scattered over [least, least + spread). */
static Status make_input(Test *test, DType type, int64_t count, int least, unsigned spread, Values *out_input)
{
    *out_input = (Values){type, count, NEW_ARRAY(&test->arena, double, count), {0}};
    char *data = arena_alloc(&test->arena, (size_t)(count * dtype_size(type)));
    uint32_t state = (uint32_t)count;
    for (int64_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        out_input->values[i] = least + (int)((state >> 16) % spread);
        encode(type, out_input->values[i], data + i * dtype_size(type));
    }
    return make_buffer(test, data, count * dtype_size(type), &out_input->address);
}

static Status make_output(Test *test, DType type, int64_t count, Values *out_output)
{
    *out_output = (Values){type, count, NEW_ARRAY(&test->arena, double, count), {0}};
    return make_buffer(test, NULL, count * dtype_size(type), &out_output->address);
}

static Status check_output(Test *test, const Values *output)
{
    int size = dtype_size(output->type);
    char *found = arena_alloc(&test->arena, (size_t)(output->count * size));
    void *rounded = NEW(&test->arena, double);
    TRY(test->backend->copy_out(test->device, found, output->address, output->count * size));
    for (int64_t i = 0; i < output->count; i++) {
        encode(output->type, output->values[i], rounded);
        double got = float_element_at(output->type, found, i),
               expected = float_element_at(output->type, rounded, 0);
        if (got != expected)
            return status_error(STATUS_INTERNAL, "element %" PRId64 " is %.9g, and should be %.9g", i, got,
                                expected);
    }
    return OK;
}

/* They become `test->kernels`, in order. */
static Status load_kernels(Test *test, const PlanKernel *kernels, int count)
{
    const PlanKernel **each = NEW_ARRAY(&test->arena, const PlanKernel *, count);
    Bytes *binaries = NEW_ARRAY(&test->arena, Bytes, count);
    for (int i = 0; i < count; i++)
        each[i] = &kernels[i];
    TRY(test->backend->compile(&test->arena, &test->target,
                               &(KernelBatch){each, count, kernel_batch_keep, binaries}));
    for (int i = 0; i < count; i++) {
        DeviceKernel *kernel;
        TRY(test->backend->load(test->device, binaries[i], &kernel));
        LIST_PUSH(&test->arena, test->kernels, kernel);
    }
    return OK;
}

static Status wait_for_launches(Test *test)
{
    GpuFault fault;
    TRY(test->backend->wait(test->device, &fault));
    return fault.tag ? status_error(STATUS_INTERNAL, "a kernel reported an index out of range") : OK;
}

/* `sizes` are VENDOR_GEMM's. */
static void multiply(const int64_t *sizes, const double *a, const double *b, double *c)
{
    for (int64_t batch = 0; batch < sizes[GEMM_BATCHES]; batch++)
        for (int64_t i = 0; i < sizes[GEMM_ROWS]; i++)
            for (int64_t j = 0; j < sizes[GEMM_COLUMNS]; j++, c++) {
                const double *row = a + batch * sizes[GEMM_A_BATCH_STEP] + i * sizes[GEMM_A_ROW_STEP];
                const double *column = b + batch * sizes[GEMM_B_BATCH_STEP] + j * sizes[GEMM_B_COLUMN_STEP];
                for (int64_t k = 0; k < sizes[GEMM_DEPTH]; k++)
                    *c += row[k * sizes[GEMM_A_DEPTH_STEP]] * column[k * sizes[GEMM_B_DEPTH_STEP]];
            }
}

static Status launch_from_plan(Test *test, const PlanLaunch *launch, const int64_t *table,
                               const DeviceAddress *addresses)
{
    DeviceAddress *buffers = NEW_ARRAY(&test->arena, DeviceAddress, launch->buffers.count);
    int64_t *sizes = NEW_ARRAY(&test->arena, int64_t, launch->sizes.count);
    DeviceLaunch call = {.kernel = test->kernels.items[launch->kernel],
                         .buffers = buffers,
                         .sizes = sizes,
                         .buffer_count = launch->buffers.count,
                         .size_count = launch->sizes.count,
                         .tag = 1};
    for (int i = 0; i < launch->buffers.count; i++)
        buffers[i] = addresses[launch->buffers.items[i]];
    for (int i = 0; i < launch->sizes.count; i++)
        sizes[i] = table[launch->sizes.items[i]];
    for (int axis = 0; axis < 3; axis++) {
        call.grid[axis] = table[launch->grid[axis]];
        call.block[axis] = table[launch->block[axis]];
    }
    return table[launch->tasks] ? test->backend->launch(test->device, &call) : OK;
}

/* The op has no constants, so its plan has only inputs, outputs and intermediates. */
static Status run_plan(Test *test, const Plan *plan, const Tensor *shapes, const Values *inputs,
                       const Values *outputs)
{
    int64_t *table = NEW_ARRAY(&test->arena, int64_t, plan->sizes.count);
    DeviceAddress slab, *addresses = NEW_ARRAY(&test->arena, DeviceAddress, plan->buffers.count);
    plan_evaluate(plan, shapes, table);
    TRY(make_buffer(test, NULL, table[plan->slab_bytes], &slab));
    for (int i = 0; i < plan->buffers.count; i++) {
        const PlanBuffer *buffer = &plan->buffers.items[i];
        addresses[i] = buffer->home == BUFFER_INPUT ? inputs[buffer->index].address
                       : buffer->home == BUFFER_OUTPUT
                           ? outputs[buffer->index].address
                           : device_address_plus(slab, table[buffer->slab_offset]);
    }
    TRY(load_kernels(test, plan->kernels.items, plan->kernels.count));
    FOR_EACH (launch, plan->launches)
        TRY(launch_from_plan(test, launch, table, addresses));
    return wait_for_launches(test);
}

static Status make_answers(Test *test, const Values *inputs, Values *outputs)
{
    static const int64_t product[GEMM_SIZE_COUNT] = {
        [GEMM_BATCHES] = 1,          [GEMM_ROWS] = HEIGHT,      [GEMM_COLUMNS] = WIDTH,
        [GEMM_DEPTH] = DEPTH,        [GEMM_A_ROW_STEP] = DEPTH, [GEMM_A_DEPTH_STEP] = 1,
        [GEMM_B_DEPTH_STEP] = WIDTH, [GEMM_B_COLUMN_STEP] = 1};
    TRY(make_output(test, DTYPE_F32, LENGTH, &outputs[OUTPUT_ELEMENTWISE]));
    TRY(make_output(test, DTYPE_F32, ROW_COUNT, &outputs[OUTPUT_REDUCTION]));
    TRY(make_output(test, DTYPE_F32, HEIGHT * WIDTH, &outputs[OUTPUT_PRODUCT]));
    const double *x = inputs[INPUT_X].values;
    for (int i = 0; i < LENGTH; i++)
        outputs[OUTPUT_ELEMENTWISE].values[i] = x[i] * x[i] + 1;
    for (int i = 0; i < ROW_COUNT * ROW_LENGTH; i++)
        outputs[OUTPUT_REDUCTION].values[i / ROW_LENGTH] += inputs[INPUT_ROWS].values[i];
    multiply(product, inputs[INPUT_A].values, inputs[INPUT_B].values, outputs[OUTPUT_PRODUCT].values);
    return OK;
}

static Status test_generated_kernels(Test *test)
{
    static const Tensor shapes[INPUT_COUNT] = {
        [INPUT_X] = {"x", DTYPE_F32, 1, {LENGTH}, NULL},
        [INPUT_ROWS] = {"rows", DTYPE_F32, 2, {ROW_COUNT, ROW_LENGTH}, NULL},
        [INPUT_A] = {"a", DTYPE_F32, 2, {HEIGHT, DEPTH}, NULL},
        [INPUT_B] = {"b", DTYPE_F32, 2, {DEPTH, WIDTH}, NULL},
    };
    CompileRequest request = {
        .call = {.kind = FUNCTION_OP,
                 .file = {"self_test.op", op_source, sizeof op_source - 1},
                 .name = "self_test",
                 .inputs = shapes,
                 .input_count = INPUT_COUNT},
        .target = test->target,
    };
    request.target.gpu.features &= ~GPU_HAS_GEMM;
    Plan *plan;
    TRY(compile_function(&test->arena, &request, &plan));

    Values inputs[INPUT_COUNT], outputs[OUTPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; i++)
        TRY(make_input(test, DTYPE_F32, tensor_count(&shapes[i]), -20, 50, &inputs[i]));
    TRY(make_answers(test, inputs, outputs));
    TRY(run_plan(test, plan, shapes, inputs, outputs));
    for (int i = 0; i < OUTPUT_COUNT; i++)
        TRY(status_context(check_output(test, &outputs[i]), "the %s kernel", plan->outputs.items[i].name));
    return OK;
}

/* Sizes that are multiples of 8 reach the tensor cores, and the others do not. One operand serves both
 * batches. */
static Status test_product(Test *test, DType type, DType result_type, bool a_is_transposed,
                           bool b_is_transposed)
{
    int64_t ragged = a_is_transposed ? 3 : 0, rows = 32 + ragged, columns = 48 + ragged, depth = 128 + ragged;
    const int64_t sizes[GEMM_SIZE_COUNT] = {
        [GEMM_OPERAND_TYPE] = type,
        [GEMM_RESULT_TYPE] = result_type,
        [GEMM_BATCHES] = 2,
        [GEMM_ROWS] = rows,
        [GEMM_COLUMNS] = columns,
        [GEMM_DEPTH] = depth,
        [GEMM_A_BATCH_STEP] = rows * depth,
        [GEMM_A_ROW_STEP] = a_is_transposed ? 1 : depth,
        [GEMM_A_DEPTH_STEP] = a_is_transposed ? rows : 1,
        [GEMM_B_DEPTH_STEP] = b_is_transposed ? 1 : columns,
        [GEMM_B_COLUMN_STEP] = b_is_transposed ? depth : 1,
    };
    /* Wide operands have more digits than TF32 keeps, and the sums of narrow ones more than f16 does. */
    Values a, b, c;
    TRY(make_input(test, type, 2 * rows * depth, dtype_size(type) > 2 ? 4096 : 0, 128, &a));
    TRY(make_input(test, type, depth * columns, -2, 7, &b));
    TRY(make_output(test, result_type, 2 * rows * columns, &c));
    multiply(sizes, a.values, b.values, c.values);
    DeviceLaunch launch = {.kernel = test->kernels.items[0],
                           .buffers = (DeviceAddress[]){c.address, a.address, b.address},
                           .sizes = sizes,
                           .buffer_count = 3,
                           .size_count = GEMM_SIZE_COUNT,
                           .tag = 1,
                           .grid = {1, 1, 1},
                           .block = {1, 1, 1}};
    TRY(test->backend->launch(test->device, &launch));
    TRY(wait_for_launches(test));
    return check_output(test, &c);
}

static Status test_gemm(Test *test)
{
    static const struct {
        DType operands, result;
    } types[] = {{DTYPE_F32, DTYPE_F32}, {DTYPE_F64, DTYPE_F64},   {DTYPE_F16, DTYPE_F16},
                 {DTYPE_F16, DTYPE_F32}, {DTYPE_BF16, DTYPE_BF16}, {DTYPE_BF16, DTYPE_F32}};
    TRY(load_kernels(test, &(PlanKernel){.source = "", .label = "the self-test", .routine = VENDOR_GEMM}, 1));
    for (int i = 0; i < COUNT_OF(types); i++)
        for (int layout = 0; layout < 4 && target_has_gemm_for(&test->target, types[i].operands); layout++)
            TRY(status_context(test_product(test, types[i].operands, types[i].result, layout & 1, layout & 2),
                               "%s into %s", dtype_name(types[i].operands), dtype_name(types[i].result)));
    return OK;
}

static Status run_test(Status (*body)(Test *), const Backend *backend, Device *device, const Target *target)
{
    Test test = {.backend = backend, .device = device, .target = *target};
    Status status = body(&test);
    FOR_EACH (kernel, test.kernels)
        backend->unload(device, *kernel);
    FOR_EACH (allocation, test.allocations)
        backend->release(device, allocation->memory, allocation->bytes);
    arena_free(&test.arena);
    return status;
}

Status self_test_device(const Backend *backend, Device *device, Target *target)
{
    TRY(status_context(run_test(test_generated_kernels, backend, device, target), "the self-test failed"));
    if (!(target->gpu.features & GPU_HAS_GEMM))
        return OK;
    Status failure = status_context(run_test(test_gemm, backend, device, target),
                                    "the vendor's matrix product failed its self-test");
    if (!failure || status_code(failure) == STATUS_DATA_LOSS)
        return failure;
    target->gpu.features &= ~GPU_HAS_GEMM;
    log_failure(status_context(failure, "matrix products will use generated kernels"));
    return OK;
}
