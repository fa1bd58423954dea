#include "backends/opencl/kernel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "backends/opencl/toolchain.h"
#include "common/file.h"

struct DeviceKernel {
    cl_program program;
    cl_kernel function;
    size_t block_threads; /* the most that its registers allow */
};

static Status read_limits(const Device *device, DeviceKernel *kernel)
{
    cl_ulong shared_bytes = 0;
    TRY(opencl_check(cl.GetKernelWorkGroupInfo(kernel->function, device->found.id, CL_KERNEL_WORK_GROUP_SIZE,
                                               sizeof kernel->block_threads, &kernel->block_threads, NULL),
                     "read a kernel's limits"));
    TRY(opencl_check(cl.GetKernelWorkGroupInfo(kernel->function, device->found.id, CL_KERNEL_LOCAL_MEM_SIZE,
                                               sizeof shared_bytes, &shared_bytes, NULL),
                     "read a kernel's limits"));
    if (shared_bytes > (cl_ulong)device->limits.shared_bytes)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "a kernel declares %" PRIu64
                            " bytes of shared (__local) memory, and the device has "
                            "%d; use smaller tiles",
                            (uint64_t)shared_bytes, device->limits.shared_bytes);
    return OK;
}

static Status load(const Device *device, Bytes binary, DeviceKernel *kernel)
{
    const unsigned char *data = binary.data;
    cl_int error;
    kernel->program =
        cl.CreateProgramWithBinary(device->context, 1, &device->found.id, &binary.size, &data, NULL, &error);
    TRY(opencl_check(error, "load a kernel"));
    TRY(opencl_check(opencl_build(&device->found, kernel->program), "link a kernel"));
    kernel->function = cl.CreateKernel(kernel->program, GPU_KERNEL_SYMBOL, &error);
    TRY(opencl_check(error, "find a kernel in its binary"));
    return read_limits(device, kernel);
}

Status opencl_load_kernel(Device *device, Bytes binary, DeviceKernel **out_kernel)
{
    DeviceKernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return status_from_errno(ENOMEM, "cannot load a kernel");
    Status status = load(device, binary, kernel);
    if (status)
        opencl_unload_kernel(device, kernel);
    else
        *out_kernel = kernel;
    return status;
}

void opencl_unload_kernel(Device *device, DeviceKernel *kernel)
{
    (void)device;
    if (kernel->function)
        cl.ReleaseKernel(kernel->function);
    if (kernel->program)
        cl.ReleaseProgram(kernel->program);
    free(kernel);
}

static int64_t threads_in_block(const DeviceLaunch *launch)
{
    return launch->block[0] * launch->block[1] * launch->block[2];
}

static Status check_shape(const GpuTarget *limits, const DeviceLaunch *launch)
{
    for (int axis = 0; axis < 3; axis++) {
        if (launch->block[axis] < 1 || launch->block[axis] > limits->block_limits[axis])
            return status_error(STATUS_INVALID_ARGUMENT,
                                "a block has %" PRId64 " threads along %c, and the device allows 1 to %d",
                                launch->block[axis], "xyz"[axis], limits -> block_limits[axis]);
        if (launch->grid[axis] < 1 || launch->grid[axis] > INT32_MAX)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "the grid has %" PRId64 " blocks along %c, and the device allows 1 to %d",
                                launch->grid[axis], "xyz"[axis], INT32_MAX);
    }
    if (threads_in_block(launch) > limits->block_threads)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "a block has %" PRId64 " threads, and the device allows %d",
                            threads_in_block(launch), limits->block_threads);
    return OK;
}

/* Each argument is counted as 8 bytes: two for a buffer, one for a size, and then the fault and the tag. */
static Status check_parameters(const Device *device, const DeviceLaunch *launch)
{
    int64_t bytes = 8 * (2 * (int64_t)launch->buffer_count + launch->size_count + 2);
    if (bytes <= device->parameter_bytes)
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT,
                        "its %d tensors and %d sizes take %" PRId64
                        " bytes of parameters, and the device allows "
                        "%" PRId64 "; divide it into stages that read fewer tensors",
                        launch->buffer_count, launch->size_count, bytes, device->parameter_bytes);
}

static Status pass(cl_kernel function, cl_uint *position, const void *value, size_t size)
{
    return opencl_check(cl.SetKernelArg(function, (*position)++, size, value), "pass a kernel its arguments");
}

static Status pass_arguments(const Device *device, const DeviceLaunch *launch)
{
    cl_kernel function = launch->kernel->function;
    cl_uint position = 0;
    for (int i = 0; i < launch->buffer_count; i++) {
        /* Not every driver takes NULL for a buffer, and an empty one is never touched. */
        cl_mem memory = launch->buffers[i].memory ? launch->buffers[i].memory : device->fault;
        TRY(pass(function, &position, &memory, sizeof(cl_mem)));
        TRY(pass(function, &position, &launch->buffers[i].offset, sizeof(cl_long)));
    }
    for (int i = 0; i < launch->size_count; i++)
        TRY(pass(function, &position, &launch->sizes[i], sizeof(cl_long)));
    TRY(pass(function, &position, &device->fault, sizeof(cl_mem)));
    return pass(function, &position, &launch->tag, sizeof(cl_int));
}

Status opencl_launch(Device *device, const DeviceLaunch *launch)
{
    TRY(check_shape(&device->limits, launch));
    TRY(check_parameters(device, launch));
    TRY(pass_arguments(device, launch));
    size_t all[3], block[3];
    for (int axis = 0; axis < 3; axis++) {
        block[axis] = (size_t)launch->block[axis];
        all[axis] = (size_t)launch->grid[axis] * block[axis];
    }
    device->may_have_faulted = true;
    cl_int error =
        cl.EnqueueNDRangeKernel(device->queue, launch->kernel->function, 3, NULL, all, block, 0, NULL, NULL);

    /* Some drivers understate a kernel's limit, so it only serves to explain a refusal. */
    if (error != CL_SUCCESS && (size_t)threads_in_block(launch) > launch->kernel->block_threads)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "a block has %" PRId64 " threads, and the device has registers for %zu of this "
                            "kernel's; use smaller blocks",
                            threads_in_block(launch), launch->kernel->block_threads);
    return opencl_check(error, "launch a kernel");
}
