#include "backends/cpu/cpu.h"

#include <stdlib.h>
#include <string.h>

#include "backends/cpu/discover.h"
#include "backends/cpu/library.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/pool.h"
#include "backends/cpu/toolchain.h"
#include "common/clock.h"

struct Device {
    ThreadPool *pool;
    GpuFault fault; /* the first since the last wait */
    Arena arena;
    LIST(void *) pointers; /* room for one launch's buffers */
    LIST(int64_t) marks;
};

struct DeviceKernel {
    KernelLibrary library;
};

static Status out_of_memory(void)
{
    return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
}

static Status cpu_open(DeviceInfo *info, Device **out_device)
{
    Device *device = calloc(1, sizeof *device);
    if (!device)
        return out_of_memory();
    Status status = pool_create(info, &device->pool);
    if (status)
        free(device);
    else
        *out_device = device;
    return status;
}

static void cpu_close(Device *device)
{
    pool_destroy(device->pool);
    arena_free(&device->arena);
    free(device);
}

static Status cpu_allocate(Device *device, int64_t bytes, void **out_memory)
{
    (void)device;
    return memory_allocate((size_t)bytes, out_memory);
}

static void cpu_release(Device *device, void *memory, int64_t bytes)
{
    (void)device;
    memory_release(memory, (size_t)bytes);
}

static Status cpu_load(Device *device, Bytes binary, DeviceKernel **out_kernel)
{
    (void)device;
    DeviceKernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return out_of_memory();
    Status status = library_open(binary, &kernel->library);
    if (status)
        free(kernel);
    else
        *out_kernel = kernel;
    return status;
}

static void cpu_unload(Device *device, DeviceKernel *kernel)
{
    (void)device;
    library_close(&kernel->library);
    free(kernel);
}

static void *pointer_to(DeviceAddress address)
{
    return address.memory ? (char *)address.memory + address.offset : NULL;
}

static Status cpu_copy_in(Device *device, DeviceAddress to, const void *from, int64_t bytes)
{
    (void)device;
    memcpy((char *)to.memory + to.offset, from, (size_t)bytes);
    return OK;
}

static Status cpu_copy_out(Device *device, void *to, DeviceAddress from, int64_t bytes)
{
    (void)device;
    memcpy(to, (const char *)from.memory + from.offset, (size_t)bytes);
    return OK;
}

static Status cpu_fill(Device *device, DeviceAddress to, uint8_t value, int64_t bytes)
{
    (void)device;
    memset((char *)to.memory + to.offset, value, (size_t)bytes);
    return OK;
}

/* A kernel that faults leaves its results half written, so those after it are not run. */
static Status cpu_launch(Device *device, const DeviceLaunch *launch)
{
    if (device->fault.tag)
        return OK;
    device->pointers.count = 0;
    for (int i = 0; i < launch->buffer_count; i++)
        LIST_PUSH(&device->arena, device->pointers, pointer_to(launch->buffers[i]));
    PoolLaunch work = {
        .buffers = device->pointers.items,
        .sizes = launch->sizes,
        .tasks = launch->tasks,
        .bytes = launch->bytes,
        .scratch = pointer_to(launch->scratch),
        .scratch_stride = launch->scratch_stride,
        .stop = launch->stop,
    };
    KernelFault fault = {0};
    LaunchOutcome outcome = pool_run(device->pool, launch->kernel->library.function, &work, &fault);
    if (outcome == LAUNCH_FAULTED)
        device->fault = (GpuFault){.fault = fault, .tag = launch->tag};
    return outcome == LAUNCH_STOPPED ? status_error(STATUS_CANCELLED, "stopped") : OK;
}

static Status cpu_wait(Device *device, GpuFault *out_fault)
{
    *out_fault = device->fault;
    device->fault = (GpuFault){0};
    return OK;
}

static Status cpu_mark(Device *device, int number)
{
    while (device->marks.count <= number)
        LIST_PUSH(&device->arena, device->marks, 0);
    device->marks.items[number] = clock_now();
    return OK;
}

static Status cpu_elapsed(Device *device, int first, int second, int64_t *out_time)
{
    *out_time = device->marks.items[second] - device->marks.items[first];
    return OK;
}

static void cpu_rest(Device *device)
{
    pool_rest(device->pool);
}

const Backend cpu_backend = {
    .name = "cpu",
    .shares_host_memory = true,
    .discover = cpu_discover,
    .parse_target = cpu_parse_target,
    .identify_toolchain = toolchain_identify,
    .compile = toolchain_compile,
    .open = cpu_open,
    .close = cpu_close,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .load = cpu_load,
    .unload = cpu_unload,
    .copy_in = cpu_copy_in,
    .copy_out = cpu_copy_out,
    .fill = cpu_fill,
    .launch = cpu_launch,
    .wait = cpu_wait,
    .mark = cpu_mark,
    .elapsed = cpu_elapsed,
    .rest = cpu_rest,
};
