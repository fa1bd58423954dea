#include "backends/opencl/opencl.h"

#include <errno.h>
#include <stdlib.h>

#include "backends/opencl/kernel.h"
#include "backends/opencl/toolchain.h"
#include "backends/self_test.h"
#include "common/file.h"

/* For calls that wait. That is where a kernel's crash shows, under a code that differs from driver to driver,
 * and OpenCL promises nothing of the context afterwards. */
static Status check_waited(cl_int error, const char *doing)
{
    Status failure = opencl_check(error, doing);
    if (!failure || error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY)
        return failure;
    Status loss = status_error(STATUS_DATA_LOSS, "%s", status_message(failure));
    status_free(failure);
    return loss;
}

static Status opencl_copy_in(Device *device, DeviceAddress to, const void *from, int64_t bytes)
{
    return check_waited(cl.EnqueueWriteBuffer(device->queue, to.memory, CL_TRUE, (size_t)to.offset,
                                              (size_t)bytes, from, 0, NULL, NULL),
                        "copy to the device");
}

static Status opencl_copy_out(Device *device, void *to, DeviceAddress from, int64_t bytes)
{
    return check_waited(cl.EnqueueReadBuffer(device->queue, from.memory, CL_TRUE, (size_t)from.offset,
                                             (size_t)bytes, to, 0, NULL, NULL),
                        "copy from the device");
}

static Status opencl_fill(Device *device, DeviceAddress to, uint8_t value, int64_t bytes)
{
    return opencl_check(cl.EnqueueFillBuffer(device->queue, to.memory, &value, sizeof value,
                                             (size_t)to.offset, (size_t)bytes, 0, NULL, NULL),
                        "fill device memory");
}

/* Drivers put off finding the memory until its first use, so it is used at once. */
static Status opencl_allocate(Device *device, int64_t bytes, void **out_memory)
{
    static const char zero;
    cl_int error;
    cl_mem memory = cl.CreateBuffer(device->context, CL_MEM_READ_WRITE, (size_t)bytes, NULL, &error);
    TRY(opencl_check(error, "allocate device memory"));
    error = cl.EnqueueWriteBuffer(device->queue, memory, CL_TRUE, 0, sizeof zero, &zero, 0, NULL, NULL);
    if (error == CL_SUCCESS)
        *out_memory = memory;
    else
        cl.ReleaseMemObject(memory);
    return opencl_check(error, "allocate device memory");
}

static void opencl_release(Device *device, void *memory, int64_t bytes)
{
    (void)bytes;
    cl.Finish(device->queue);
    cl.ReleaseMemObject(memory);
}

static Status clear_fault(Device *device)
{
    return opencl_copy_in(device, (DeviceAddress){device->fault, 0}, &(GpuFault){0}, sizeof(GpuFault));
}

static Status opencl_wait(Device *device, GpuFault *out_fault)
{
    *out_fault = (GpuFault){0};
    if (device->may_have_faulted)
        TRY(opencl_copy_out(device, out_fault, (DeviceAddress){device->fault, 0}, sizeof *out_fault));
    if (out_fault->tag)
        TRY(clear_fault(device));
    device->may_have_faulted = false;
    return check_waited(cl.Finish(device->queue), "wait for the device");
}

/* The flush sets the device going, since a driver may otherwise hold work back until someone waits. */
static Status opencl_mark(Device *device, int number)
{
    while (device->marks.count <= number)
        LIST_PUSH(&device->arena, device->marks, NULL);
    cl_event *mark = &device->marks.items[number];
    if (*mark)
        cl.ReleaseEvent(*mark);
    *mark = NULL;
    TRY(opencl_check(cl.EnqueueMarkerWithWaitList(device->queue, 0, NULL, mark), "mark the time"));
    return opencl_check(cl.Flush(device->queue), "start the device's work");
}

static Status read_mark(const Device *device, int number, cl_ulong *out_time)
{
    cl_event mark = device->marks.items[number];
    TRY(check_waited(cl.WaitForEvents(1, &mark), "wait for the device"));
    return opencl_check(
        cl.GetEventProfilingInfo(mark, CL_PROFILING_COMMAND_END, sizeof *out_time, out_time, NULL),
        "read the device's time");
}

static Status opencl_elapsed(Device *device, int first, int second, int64_t *out_time)
{
    cl_ulong began, ended;
    TRY(read_mark(device, second, &ended));
    TRY(read_mark(device, first, &began));
    *out_time = ended > began ? (int64_t)(ended - began) : 0;
    return OK;
}

static void opencl_close(Device *device)
{
    if (device->queue)
        cl.Finish(device->queue);
    FOR_EACH (mark, device->marks)
        if (*mark)
            cl.ReleaseEvent(*mark);
    if (device->fault)
        cl.ReleaseMemObject(device->fault);
    if (device->queue)
        cl.ReleaseCommandQueue(device->queue);
    if (device->context)
        cl.ReleaseContext(device->context);
    arena_free(&device->arena);
    free(device);
}

static Status find_again(const DeviceInfo *info, Device *device)
{
    OpenclDevices devices;
    TRY(opencl_list_devices(&device->arena, &devices));
    int place = info->units[0];
    if (place >= devices.count || devices.items[place].model != info->target.gpu.model)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "%s has gone, or its driver has changed; restart the daemon", info->description);
    device->found = devices.items[place];
    if (!device->found.is_usable)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "%s is not available with OpenCL 1.2 and a compiler; see `clinfo`",
                            info->description);
    return OK;
}

static Status start(const DeviceInfo *info, Device *device)
{
    TRY(find_again(info, device));
    device->limits = info->target.gpu;
    device->parameter_bytes = opencl_device_number(&device->found, CL_DEVICE_MAX_PARAMETER_SIZE);
    TRY(opencl_create_context(&device->found, &device->context));
    cl_int error;
    device->queue =
        cl.CreateCommandQueue(device->context, device->found.id, CL_QUEUE_PROFILING_ENABLE, &error);
    TRY(opencl_check(error, "make a command queue"));
    device->fault = cl.CreateBuffer(device->context, CL_MEM_READ_WRITE, sizeof(GpuFault), NULL, &error);
    TRY(opencl_check(error, "allocate device memory"));
    return clear_fault(device);
}

static Status opencl_open(DeviceInfo *info, Device **out_device)
{
    Device *device = calloc(1, sizeof *device);
    if (!device)
        return status_from_errno(ENOMEM, "cannot open the device");
    Status status = start(info, device);
    /* A driver for the CPU takes seconds to compile the test, which would delay every start. */
    if (!status && !info->is_processor)
        status = self_test_device(&opencl_backend, device, &info->target);
    if (status)
        opencl_close(device);
    else
        *out_device = device;
    return status;
}

const Backend opencl_backend = {
    .name = "opencl",
    .sandbox = SANDBOX_LOCAL_SOCKETS,
    .discover = opencl_discover,
    .parse_target = opencl_parse_target,
    .identify_toolchain = opencl_identify_toolchain,
    .compile = opencl_compile,
    .open = opencl_open,
    .close = opencl_close,
    .allocate = opencl_allocate,
    .release = opencl_release,
    .load = opencl_load_kernel,
    .unload = opencl_unload_kernel,
    .copy_in = opencl_copy_in,
    .copy_out = opencl_copy_out,
    .fill = opencl_fill,
    .launch = opencl_launch,
    .wait = opencl_wait,
    .mark = opencl_mark,
    .elapsed = opencl_elapsed,
};
