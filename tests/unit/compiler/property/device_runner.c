#include "tests/unit/compiler/property/device_runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/compiler/property/plan_buffers.h"

enum { MARGIN = 2 * BUFFER_ALIGNMENT, MARGIN_PERCENT = 25, SLAB_PERCENT = 25, QUOTED_BYTES = 1500 };

typedef struct {
    void *memory;
    int64_t bytes, margin; /* the margin is on each side of those bytes */
} Allocation;

typedef struct {
    Arena *arena;
    Random *random;
    const DeviceRunner *runner;
    const Backend *backend;
    Device *device;
    const int64_t *sizes;
    LIST(Allocation) allocations;
    DeviceAddress *buffers;
    DeviceAddress slab; /* NULL where each of its buffers has an allocation */
} Run;

Status test_device_open(const char *backend, TestDevice *out_device)
{
    Arena arena = {0};
    DeviceInfos infos = {0};
    Status status = backend_discover(&arena, &(DeviceSpec){.backend = backend, .memory = INT64_MAX}, &infos);
    if (!status)
        *out_device = (TestDevice){backend_find(backend), .info = infos.items[0]};
    arena_free(&arena);
    TRY(status);
    return out_device->backend->open(&out_device->info, &out_device->device);
}

void test_device_close(TestDevice *device)
{
    if (device->device)
        device->backend->close(device->device);
    device->device = NULL;
}

static void lower_limit(int32_t *limit, int32_t value)
{
    *limit = value < *limit ? value : *limit;
}

Target test_device_random_target(const TestDevice *device, Random *random)
{
    static const int32_t units[] = {1, 1, 2, 4, 16, 132}, threads[] = {64, 128, 256, 256, 1024, 1024},
                         kibibytes[] = {4, 16, 32, 48, 48}, registers[] = {32, 64, 255, 255},
                         warps[] = {8, 16, 32, 32, 64};
    Target target = device->info.target;
    GpuTarget *gpu = &target.gpu;
    gpu->units = RANDOM_PICK(random, units);
    gpu->thread_registers = RANDOM_PICK(random, registers);
    lower_limit(&gpu->block_threads, RANDOM_PICK(random, threads));
    lower_limit(&gpu->shared_bytes, RANDOM_PICK(random, kibibytes) * 1024);
    for (int axis = 0; axis < 3; axis++)
        lower_limit(&gpu->block_limits[axis], gpu->block_threads);
    if (random_percent(random, 40))
        gpu->features &= ~(uint32_t)GPU_HAS_GEMM;
    if (!(gpu->features & GPU_HAS_SHUFFLE)) /* then the width of a warp is only advice */
        gpu->warp = RANDOM_PICK(random, warps);
    return target;
}

Status device_runner_open(Arena *arena, DeviceRunner *runner)
{
    const Backend *backend = runner->device->backend;
    int count = runner->plan->kernels.count;
    const PlanKernel **kernels = NEW_ARRAY(arena, const PlanKernel *, count);
    Bytes *binaries = NEW_ARRAY(arena, Bytes, count);
    for (int i = 0; i < count; i++)
        kernels[i] = &runner->plan->kernels.items[i];
    TRY(backend->compile(arena, &runner->device->info.target,
                         &(KernelBatch){kernels, count, kernel_batch_keep, binaries}));
    for (int i = 0; i < count; i++) {
        DeviceKernel *kernel;
        TRY(backend->load(runner->device->device, binaries[i], &kernel));
        LIST_PUSH(arena, runner->kernels, kernel);
    }
    return OK;
}

void device_runner_close(DeviceRunner *runner)
{
    FOR_EACH (kernel, runner->kernels)
        runner->device->backend->unload(runner->device->device, *kernel);
    runner->kernels.count = 0;
}

static Status allocate(Run *run, int64_t bytes, const void *contents, DeviceAddress *out_address)
{
    *out_address = (DeviceAddress){0};
    if (!bytes)
        return OK;
    Allocation allocation = {.bytes = bytes,
                             .margin = random_percent(run->random, MARGIN_PERCENT) ? MARGIN : 0};
    int64_t whole = bytes + 2 * allocation.margin;
    TRY(run->backend->allocate(run->device, whole, &allocation.memory));
    LIST_PUSH(run->arena, run->allocations, allocation);
    *out_address = (DeviceAddress){allocation.memory, allocation.margin};
    TRY(run->backend->fill(run->device, (DeviceAddress){allocation.memory, 0}, MARGIN_BYTE, whole));
    return contents ? run->backend->copy_in(run->device, *out_address, contents, bytes)
                    : run->backend->fill(run->device, *out_address, NAN_BYTE, bytes);
}

static Status check_margin(const Run *run, const Allocation *allocation, int64_t start)
{
    unsigned char margin[MARGIN];
    TRY(run->backend->copy_out(run->device, margin, (DeviceAddress){allocation->memory, start}, MARGIN));
    for (int i = 0; i < MARGIN; i++) {
        if (margin[i] != MARGIN_BYTE)
            return status_error(STATUS_INTERNAL, "a kernel wrote byte %" PRId64 " of a buffer of %" PRId64,
                                start + i - MARGIN, allocation->bytes);
    }
    return OK;
}

static Status check_margins(const Run *run)
{
    FOR_EACH (allocation, run->allocations) {
        if (!allocation->margin)
            continue;
        TRY(check_margin(run, allocation, 0));
        TRY(check_margin(run, allocation, MARGIN + allocation->bytes));
    }
    return OK;
}

static Status check_simulator(void)
{
    static long already_read;
    const char *path = getenv("OCLGRIND_LOG");
    FILE *log = path ? fopen(path, "r") : NULL;
    if (!log)
        return OK;
    char report[QUOTED_BYTES];
    fseek(log, already_read, SEEK_SET);
    int length = (int)fread(report, 1, sizeof report, log);
    fseek(log, 0, SEEK_END);
    already_read = ftell(log);
    fclose(log);
    return length ? status_error(STATUS_INTERNAL, "Oclgrind says: %.*s", length, report) : OK;
}

static Status place_buffer(Run *run, const PlanBuffer *buffer, const Tensor *inputs,
                           DeviceAddress *out_address)
{
    const void *contents;
    TRY(buffer_contents(run->runner->plan, run->runner->file, buffer, inputs, run->sizes, &contents));
    if (buffer->home != BUFFER_SLAB || !run->slab.memory)
        return allocate(run, run->sizes[buffer->bytes], contents, out_address);
    *out_address = (DeviceAddress){run->slab.memory, run->slab.offset + run->sizes[buffer->slab_offset]};
    return OK;
}

/* The device itself may allow more than the target that the plan was made for. */
static Status shape_launch(const Run *run, const PlanLaunch *planned, DeviceLaunch *launch)
{
    const GpuTarget *gpu = &run->runner->target->gpu;
    int64_t threads = 1, blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        blocks *= launch->grid[axis] = run->sizes[planned->grid[axis]];
        threads *= launch->block[axis] = run->sizes[planned->block[axis]];
        if (launch->block[axis] < 1 || launch->block[axis] > gpu->block_limits[axis] ||
            threads > gpu->block_threads)
            return status_error(STATUS_INTERNAL, "its block is not one that the target allows");
    }
    return blocks == run->sizes[planned->tasks] ? OK
                                                : status_error(STATUS_INTERNAL, "its grid is not its tasks");
}

static Status run_launch(Run *run, const PlanLaunch *planned)
{
    if (!run->sizes[planned->tasks])
        return OK;
    DeviceAddress *buffers = NEW_ARRAY(run->arena, DeviceAddress, planned->buffers.count);
    for (int i = 0; i < planned->buffers.count; i++)
        buffers[i] = run->buffers[planned->buffers.items[i]];
    DeviceLaunch launch = {.kernel = run->runner->kernels.items[planned->kernel],
                           .buffers = buffers,
                           .sizes = launch_sizes(run->arena, planned, run->sizes),
                           .buffer_count = planned->buffers.count,
                           .size_count = planned->sizes.count,
                           .tag = 1};
    TRY(shape_launch(run, planned, &launch));
    TRY(run->backend->launch(run->device, &launch));
    GpuFault found;
    TRY(run->backend->wait(run->device, &found));
    TRY(check_simulator());
    return found.tag ? describe_fault(found.fault) : OK;
}

static Status run_launches(Run *run, PlanLaunches launches)
{
    FOR_EACH (launch, launches)
        TRY(status_context(run_launch(run, launch), "the kernel of \"%s\"", launch->stage));
    return OK;
}

static Status collect_output(const Run *run, const PlanBuffer *buffer, Tensor *out_tensor)
{
    const Plan *plan = run->runner->plan;
    TRY(describe_output(plan, buffer, run->sizes, out_tensor));
    int64_t bytes = tensor_bytes(out_tensor);
    void *data = NEW_ARRAY(run->arena, int64_t, bytes / 8 + 1);
    out_tensor->data = data;
    return bytes
               ? run->backend->copy_out(run->device, data, run->buffers[buffer - plan->buffers.items], bytes)
               : OK;
}

static Status run_plan(Run *run, const Tensor *inputs, Tensor *out_outputs)
{
    const Plan *plan = run->runner->plan;
    if (random_percent(run->random, SLAB_PERCENT))
        TRY(allocate(run, run->sizes[plan->slab_bytes], NULL, &run->slab));
    for (int i = 0; i < plan->buffers.count; i++)
        TRY(place_buffer(run, &plan->buffers.items[i], inputs, &run->buffers[i]));
    TRY(run_launches(run, plan->prepare));
    TRY(run_launches(run, plan->launches));
    FOR_EACH (buffer, plan->buffers) {
        if (buffer->home == BUFFER_OUTPUT)
            TRY(collect_output(run, buffer, &out_outputs[buffer->index]));
    }
    return check_margins(run);
}

Status device_runner_run(Arena *arena, Random *random, const DeviceRunner *runner, const Tensor *inputs,
                         const int64_t *sizes, Tensor *out_outputs)
{
    Run run = {arena,
               random,
               runner,
               runner->device->backend,
               runner->device->device,
               sizes,
               .buffers = NEW_ARRAY(arena, DeviceAddress, runner->plan->buffers.count)};
    Status status = run_plan(&run, inputs, out_outputs);
    FOR_EACH (allocation, run.allocations)
        run.backend->release(run.device, allocation->memory, allocation->bytes + 2 * allocation->margin);
    return status;
}
