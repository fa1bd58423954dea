/* The OpenCL 1.2 calls that we use, found at run time so that one binary runs with or without them. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "common/status.h"

#define OPENCL_CALLS(X)          \
    X(GetPlatformIDs)            \
    X(GetPlatformInfo)           \
    X(GetDeviceIDs)              \
    X(GetDeviceInfo)             \
    X(CreateContext)             \
    X(RetainContext)             \
    X(ReleaseContext)            \
    X(CreateCommandQueue)        \
    X(ReleaseCommandQueue)       \
    X(CreateBuffer)              \
    X(ReleaseMemObject)          \
    X(CreateProgramWithSource)   \
    X(CreateProgramWithBinary)   \
    X(BuildProgram)              \
    X(GetProgramInfo)            \
    X(GetProgramBuildInfo)       \
    X(ReleaseProgram)            \
    X(CreateKernel)              \
    X(GetKernelWorkGroupInfo)    \
    X(SetKernelArg)              \
    X(ReleaseKernel)             \
    X(EnqueueWriteBuffer)        \
    X(EnqueueReadBuffer)         \
    X(EnqueueFillBuffer)         \
    X(EnqueueNDRangeKernel)      \
    X(EnqueueMarkerWithWaitList) \
    X(Flush)                     \
    X(Finish)                    \
    X(WaitForEvents)             \
    X(GetEventProfilingInfo)     \
    X(ReleaseEvent)

typedef struct {
#define X(name) __typeof__(cl##name) *(name);
    OPENCL_CALLS(X)
#undef X
} OpenclApi;

/* Filled in by `opencl_load`. */
extern OpenclApi cl;

/* FAILED_PRECONDITION if there is no loader. It may set environment variables, so no other thread may be at
 * work. Calling it again does nothing. */
MUST_USE Status opencl_load(void);

/* OK for CL_SUCCESS, RESOURCE_EXHAUSTED for a want of memory, and otherwise INTERNAL. */
MUST_USE Status opencl_check(cl_int error, const char *doing);
