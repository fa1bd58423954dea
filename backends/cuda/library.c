#include "backends/cuda/library.h"

#include <inttypes.h>
#include <string.h>

#include "backends/cuda/memory.h"

/* The same on every card. */
static const int64_t grid_limits[3] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
enum { MOST_ARGUMENTS = 32764 / sizeof(int64_t) };

static Status load_module(Stream *stream, const void *image, CudaLibrary *library)
{
    const Driver *driver = &stream->driver;
    TRY(stream_check(stream, driver->cuModuleLoadData(&library->module, image), "load a kernel"));
    Status status = stream_check(
        stream, driver->cuModuleGetFunction(&library->function, library->module, GPU_KERNEL_SYMBOL),
        "load a kernel");
    if (status)
        driver->cuModuleUnload(library->module);
    return status;
}

Status cuda_library_open(Stream *stream, Bytes binary, CudaLibrary *out_library)
{
    /* The driver is given no length: it reads a cubin's headers in place, and PTX up to a NUL. */
    Arena arena = {0};
    char *image = arena_alloc(&arena, binary.size + 1);
    memcpy(image, binary.data, binary.size);
    Status status = load_module(stream, image, out_library);
    arena_free(&arena);
    return status;
}

void cuda_library_close(Stream *stream, const CudaLibrary *library)
{
    status_free(stream_wait(stream));
    stream->driver.cuModuleUnload(library->module);
}

/* The driver would say only "invalid argument", and would see only the low 32 bits. */
static Status check_shape(const GpuTarget *limits, const DeviceLaunch *launch)
{
    for (int axis = 0; axis < 3; axis++) {
        if (launch->grid[axis] > grid_limits[axis])
            return status_error(STATUS_RESOURCE_EXHAUSTED,
                                "the kernel needs %" PRId64 " blocks along %c, and CUDA allows %" PRId64,
                                launch->grid[axis], "xyz"[axis], grid_limits[axis]);
        if (launch->block[axis] > limits->block_limits[axis])
            return status_error(STATUS_RESOURCE_EXHAUSTED,
                                "the kernel needs %" PRId64 " threads along %c, and the card allows %d",
                                launch->block[axis], "xyz"[axis], limits -> block_limits[axis]);
    }
    int64_t threads = launch->block[0] * launch->block[1] * launch->block[2];
    if (threads > limits->block_threads)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "the kernel needs %" PRId64 " threads in a block, and the card allows %d",
                            threads, limits->block_threads);
    return OK;
}

Status cuda_library_launch(Stream *stream, const CudaLibrary *library, const GpuTarget *limits,
                           const DeviceLaunch *launch, CudaAddress fault)
{
    TRY(check_shape(limits, launch));
    if (launch->buffer_count + launch->size_count + 2 > MOST_ARGUMENTS)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "the kernel has more arguments than CUDA allows");

    /* The driver copies each argument before it returns. */
    CudaAddress buffers[MOST_ARGUMENTS];
    void *arguments[MOST_ARGUMENTS];
    int count = 0;
    for (int i = 0; i < launch->buffer_count; i++) {
        buffers[i] = cuda_address(launch->buffers[i]);
        arguments[count++] = &buffers[i];
    }
    for (int i = 0; i < launch->size_count; i++)
        arguments[count++] = (void *)&launch->sizes[i];
    arguments[count++] = &fault;
    arguments[count] = (void *)&launch->tag;

    const int64_t *grid = launch->grid, *block = launch->block;
    CudaResult result = stream->driver.cuLaunchKernel(library->function, grid[0], grid[1], grid[2], block[0],
                                                      block[1], block[2], 0, stream->handle, arguments, NULL);
    return stream_check(stream, result, "launch a kernel");
}
