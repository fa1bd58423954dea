#include "backends/opencl/api.h"

#include <dlfcn.h>
#include <stdbool.h>

#include "backends/opencl/pocl.h"
#include "common/arena.h"

#define LOADER "libOpenCL.so.1"

OpenclApi cl;

static Status find_calls(void *library)
{
    static const struct {
        const char *name;
        void **slot;
    } calls[] = {
#define X(name) {"cl" #name, (void **)&cl.name},
        OPENCL_CALLS(X)
#undef X
    };
    for (int i = 0; i < COUNT_OF(calls); i++) {
        *calls[i].slot = dlsym(library, calls[i].name);
        if (!*calls[i].slot)
            return status_error(STATUS_FAILED_PRECONDITION, LOADER " lacks %s; install one for OpenCL 1.2",
                                calls[i].name);
    }
    return OK;
}

Status opencl_load(void)
{
    static bool is_loaded;
    if (is_loaded)
        return OK;
    pocl_configure();

    /* A simulator or a profiler, such as Oclgrind, is preloaded to stand in for the loader. */
    void *library = RTLD_DEFAULT;
    if (!dlsym(library, "clGetPlatformIDs")) {
        library = dlopen(LOADER, RTLD_NOW);
        if (!library)
            return status_error(STATUS_FAILED_PRECONDITION,
                                "no OpenCL loader (%s); install ocl-icd-libopencl1 and a driver", dlerror());
    }
    TRY(find_calls(library));
    is_loaded = true;
    return OK;
}

static const char *error_name(cl_int error)
{
#define NAME(code)  \
    {               \
        code, #code \
    }
    static const struct {
        cl_int code;
        const char *name;
    } names[] = {
        NAME(CL_DEVICE_NOT_AVAILABLE),
        NAME(CL_COMPILER_NOT_AVAILABLE),
        NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE),
        NAME(CL_OUT_OF_RESOURCES),
        NAME(CL_OUT_OF_HOST_MEMORY),
        NAME(CL_PROFILING_INFO_NOT_AVAILABLE),
        NAME(CL_BUILD_PROGRAM_FAILURE),
        NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
        NAME(CL_INVALID_VALUE),
        NAME(CL_INVALID_COMMAND_QUEUE),
        NAME(CL_INVALID_BINARY),
        NAME(CL_INVALID_BUILD_OPTIONS),
        NAME(CL_INVALID_KERNEL_NAME),
        NAME(CL_INVALID_ARG_INDEX),
        NAME(CL_INVALID_ARG_SIZE),
        NAME(CL_INVALID_KERNEL_ARGS),
        NAME(CL_INVALID_WORK_GROUP_SIZE),
        NAME(CL_INVALID_BUFFER_SIZE),
        NAME(CL_INVALID_GLOBAL_WORK_SIZE),
    };
#undef NAME
    for (int i = 0; i < COUNT_OF(names); i++)
        if (names[i].code == error)
            return names[i].name;
    return "OpenCL error";
}

Status opencl_check(cl_int error, const char *doing)
{
    if (error == CL_SUCCESS)
        return OK;
    bool is_short = error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_RESOURCES ||
                    error == CL_OUT_OF_HOST_MEMORY || error == CL_INVALID_BUFFER_SIZE;
    return status_error(is_short ? STATUS_RESOURCE_EXHAUSTED : STATUS_INTERNAL, "cannot %s: %s (%d)", doing,
                        error_name(error), error);
}
