#include "backends/cuda/cuda.h"

#include <inttypes.h>
#include <stdlib.h>

#include "backends/cuda/discover.h"
#include "backends/cuda/gemm.h"
#include "backends/cuda/library.h"
#include "backends/cuda/memory.h"
#include "backends/cuda/toolchain.h"
#include "backends/self_test.h"
#include "common/log.h"

struct Device {
    GpuTarget limits;
    Stream stream;
    Staging staging;
    Gemm *gemm;          /* NULL if cuBLASLt is not in use */
    DeviceAddress fault; /* a GpuFault */
    bool may_have_fault; /* a kernel was launched since the record was read */
};

struct DeviceKernel {
    VendorRoutine routine;
    CudaLibrary library; /* if it is not a routine */
};

static Status out_of_memory(void)
{
    return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
}

static Status cuda_allocate(Device *device, int64_t bytes, void **out_memory)
{
    return cuda_memory_allocate(&device->stream, bytes, out_memory);
}

static void cuda_release(Device *device, void *memory, int64_t bytes)
{
    (void)bytes;
    cuda_memory_release(&device->stream, memory);
}

static Status cuda_load(Device *device, Bytes binary, DeviceKernel **out_kernel)
{
    DeviceKernel loaded = {.routine = cuda_binary_routine(binary)};
    if (loaded.routine == VENDOR_GEMM && !device->gemm)
        return status_error(STATUS_FAILED_PRECONDITION, "cuBLASLt is not in use on this card");
    DeviceKernel *kernel = malloc(sizeof *kernel);
    if (!kernel)
        return out_of_memory();
    *kernel = loaded;
    Status status = kernel->routine ? OK : cuda_library_open(&device->stream, binary, &kernel->library);
    if (status)
        free(kernel);
    else
        *out_kernel = kernel;
    return status;
}

static void cuda_unload(Device *device, DeviceKernel *kernel)
{
    if (!kernel->routine)
        cuda_library_close(&device->stream, &kernel->library);
    free(kernel);
}

static Status cuda_copy_in(Device *device, DeviceAddress to, const void *from, int64_t bytes)
{
    return staging_copy_in(&device->staging, &device->stream, cuda_address(to), from, bytes);
}

static Status cuda_copy_out(Device *device, void *to, DeviceAddress from, int64_t bytes)
{
    return staging_copy_out(&device->staging, &device->stream, to, cuda_address(from), bytes);
}

static Status cuda_fill(Device *device, DeviceAddress to, uint8_t value, int64_t bytes)
{
    Stream *stream = &device->stream;
    CudaResult result =
        stream->driver.cuMemsetD8Async(cuda_address(to), value, (size_t)bytes, stream->handle);
    return stream_check(stream, result, "fill memory on the card");
}

static Status cuda_launch(Device *device, const DeviceLaunch *launch)
{
    if (launch->kernel->routine == VENDOR_GEMM)
        return gemm_launch(device->gemm, launch);
    device->may_have_fault = true;
    return cuda_library_launch(&device->stream, &launch->kernel->library, &device->limits, launch,
                               cuda_address(device->fault));
}

static Status cuda_wait(Device *device, GpuFault *out_fault)
{
    *out_fault = (GpuFault){0};
    if (!device->may_have_fault)
        return stream_wait(&device->stream);
    TRY(cuda_copy_out(device, out_fault, device->fault, sizeof *out_fault));
    device->may_have_fault = false;
    return out_fault->tag ? cuda_fill(device, device->fault, 0, sizeof *out_fault) : OK;
}

static Status cuda_mark(Device *device, int number)
{
    return stream_mark(&device->stream, number);
}

static Status cuda_elapsed(Device *device, int first, int second, int64_t *out_time)
{
    return stream_elapsed(&device->stream, first, second, out_time);
}

static void cuda_close(Device *device)
{
    Stream *stream = &device->stream;
    if (stream->handle)
        status_free(stream_wait(stream));
    gemm_close(device->gemm);
    cuda_memory_release(stream, device->fault.memory);
    staging_close(&device->staging, stream);
    stream_close(stream);
    free(device);
}

static void start_cublaslt(Device *device, GpuTarget *gpu)
{
    Status failure = gemm_open(&device->stream, gpu->architecture, &device->gemm);
    if (failure)
        gpu->features &= ~GPU_HAS_GEMM;
    log_failure(status_context(failure, "matrix products will use generated kernels"));
}

/* Other processes may hold some of the card, and the driver needs room of its own for each kernel it loads.
 */
static Status fit_preallocation(Stream *stream, DeviceInfo *info)
{
    size_t free_bytes, total;
    TRY(stream_check(stream, stream->driver.cuMemGetInfo_v2(&free_bytes, &total),
                     "read the card's free memory"));
    int64_t room = (int64_t)(free_bytes - free_bytes / 20);
    if (room >= info->memory)
        return OK;
    log_warning("%s has room for only %" PRId64 " MiB of the %" PRId64 " MiB to preallocate", info->uuid,
                room >> 20, info->memory >> 20);
    info->memory = room;
    return OK;
}

static Status start(Device *device, DeviceInfo *info)
{
    device->limits = info->target.gpu;
    TRY(stream_open(&device->stream, info));
    TRY(staging_open(&device->staging, &device->stream));
    TRY(cuda_allocate(device, sizeof(GpuFault), &device->fault.memory));
    TRY(cuda_fill(device, device->fault, 0, sizeof(GpuFault)));
    if (info->target.gpu.features & GPU_HAS_GEMM)
        start_cublaslt(device, &info->target.gpu);
    TRY(self_test_device(&cuda_backend, device, &info->target));
    if (!(info->target.gpu.features & GPU_HAS_GEMM)) {
        gemm_close(device->gemm);
        device->gemm = NULL;
    }
    return info->preallocate ? fit_preallocation(&device->stream, info) : OK;
}

static Status cuda_open(DeviceInfo *info, Device **out_device)
{
    Device *device = calloc(1, sizeof *device);
    if (!device)
        return out_of_memory();
    Status status = start(device, info);
    if (status)
        cuda_close(device);
    else
        *out_device = device;
    return status;
}

static int64_t cuda_memory_taken(Device *device)
{
    size_t free_bytes, total;
    return device->stream.driver.cuMemGetInfo_v2(&free_bytes, &total) ? -1 : (int64_t)(total - free_bytes);
}

const Backend cuda_backend = {
    .name = "cuda",
    .sandbox = SANDBOX_LOCAL_SOCKETS,
    .discover = cuda_discover,
    .parse_target = cuda_parse_target,
    .identify_toolchain = cuda_toolchain_identify,
    .compile = cuda_toolchain_compile,
    .open = cuda_open,
    .close = cuda_close,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .load = cuda_load,
    .unload = cuda_unload,
    .copy_in = cuda_copy_in,
    .copy_out = cuda_copy_out,
    .fill = cuda_fill,
    .launch = cuda_launch,
    .wait = cuda_wait,
    .mark = cuda_mark,
    .elapsed = cuda_elapsed,
    .memory_taken = cuda_memory_taken,
};
