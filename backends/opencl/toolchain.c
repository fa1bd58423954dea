#include "backends/opencl/toolchain.h"

#include <string.h>

/* Some drivers print warnings on our standard error. */
#define COMMON_OPTIONS "-cl-std=CL1.2 -cl-denorms-are-zero -w"

enum { QUOTED_BYTES = 1000 };

static const char *build_options(const OpenclDevice *device)
{
    if (opencl_device_number(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
        return COMMON_OPTIONS " -cl-fp32-correctly-rounded-divide-sqrt";
    return COMMON_OPTIONS;
}

cl_int opencl_build(const OpenclDevice *device, cl_program program)
{
    return cl.BuildProgram(program, 1, &device->id, build_options(device), NULL, NULL);
}

static Status find_device(Arena *arena, const Target *target, OpenclDevice *out_device)
{
    OpenclDevices devices;
    TRY(opencl_list_devices(arena, &devices));
    FOR_EACH (device, devices)
        if (device->is_usable && (target->gpu.model == 0 || target->gpu.model == device->model)) {
            *out_device = *device;
            return OK;
        }
    return status_error(
        STATUS_FAILED_PRECONDITION,
        "no OpenCL driver can compile for the device; if its driver has changed, restart the daemon");
}

Status opencl_identify_toolchain(const Target *target, Hash *out_identity)
{
    Arena arena = {0};
    OpenclDevice device;
    Status status = find_device(&arena, target, &device);
    if (!status)
        *out_identity = hash_extend_string(device.identity, build_options(&device));
    arena_free(&arena);
    return status;
}

static char *build_log(Arena *arena, const OpenclDevice *device, cl_program program)
{
    size_t size = 0;
    cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = arena_alloc(arena, size + 1);
    cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return log;
}

/* The first line that finds fault. Each driver words its log in its own way, so failing that, all of it. */
static const char *find_complaint(Arena *arena, const char *log)
{
    for (char *rest = arena_format(arena, "%s", log); rest;) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, "error: "))
            return line;
    }
    return log;
}

static Status build(Arena *arena, const OpenclDevice *device, cl_program program, bool is_hand_written)
{
    cl_int error = opencl_build(device, program);
    if (error != CL_BUILD_PROGRAM_FAILURE)
        return opencl_check(error, "build it");
    const char *log = build_log(arena, device, program);
    if (is_hand_written)
        return status_error(STATUS_INVALID_ARGUMENT, "%.*s", QUOTED_BYTES, find_complaint(arena, log));
    return status_error(STATUS_INTERNAL, "%.*s", QUOTED_BYTES, log);
}

static Status read_binary(Arena *arena, cl_program program, Bytes *out_binary)
{
    size_t size = 0;
    TRY(opencl_check(cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL),
                     "measure its binary"));
    if (size == 0)
        return status_error(STATUS_FAILED_PRECONDITION, "this driver gives no binaries; install another");
    void *data = arena_alloc(arena, size);
    *out_binary = (Bytes){data, size};
    return opencl_check(cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, &data, NULL),
                        "read its binary");
}

static Status compile_kernel(Arena *arena, const OpenclDevice *device, cl_context context,
                             const PlanKernel *kernel, Bytes *out_binary)
{
    const char *source = kernel->source;
    cl_int error;
    cl_program program = cl.CreateProgramWithSource(context, 1, &source, NULL, &error);
    TRY(opencl_check(error, "read its source"));
    Status status = build(arena, device, program, kernel->is_hand_written);
    if (!status)
        status = read_binary(arena, program, out_binary);
    cl.ReleaseProgram(program);
    return status_context(status, "the OpenCL compiler failed on the kernel for %s", kernel->label);
}

/* PoCL spends a second reading its library for each new context, so a processor's is kept for later batches.
 * A card's is not, since it holds much of the card's memory. */
static Status take_context(const OpenclDevice *device, cl_context *out_context)
{
    static cl_device_id kept_for;
    static cl_context kept;
    if (!kept && opencl_device_number(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) {
        TRY(opencl_create_context(device, &kept));
        kept_for = device->id;
    }
    if (kept_for != device->id)
        return opencl_create_context(device, out_context);
    *out_context = kept;
    return opencl_check(cl.RetainContext(kept), "open the OpenCL device");
}

/* One at a time, since drivers commonly hold one lock over their compiler. */
Status opencl_compile(Arena *arena, const Target *target, const KernelBatch *batch)
{
    OpenclDevice device;
    cl_context context;
    TRY(find_device(arena, target, &device));
    TRY(take_context(&device, &context));
    Status status = OK;
    for (int i = 0; i < batch->count && !status; i++) {
        Bytes binary = {0};
        status = compile_kernel(arena, &device, context, batch->kernels[i], &binary);
        if (!status)
            batch->built(batch->context, i, binary);
    }
    cl.ReleaseContext(context);
    return status;
}
