#include "backends/cpu/cpu.h"

#include <stdlib.h>

#include "backends/cpu/discover.h"
#include "backends/cpu/library.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/pool.h"
#include "backends/cpu/toolchain.h"

struct Device {
    ThreadPool *pool;
};

struct DeviceKernel {
    KernelLibrary library;
};

static Status out_of_memory(void)
{
    return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
}

static Status cpu_open(const DeviceInfo *info, Device **out_device)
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

static LaunchOutcome cpu_launch(Device *device, const DeviceLaunch *launch, KernelFault *out_fault)
{
    return pool_run(device->pool, launch->kernel->library.function, launch, out_fault);
}

static void cpu_finish(Device *device)
{
    pool_rest(device->pool);
}

const Backend cpu_backend = {
    .name = "cpu",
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
    .launch = cpu_launch,
    .finish = cpu_finish,
};
