/* An open OpenCL device, as the files of this back end share it. */
#pragma once

#include "backends/opencl/discover.h"

struct Device {
    OpenclDevice found;
    GpuTarget limits;
    int64_t parameter_bytes; /* the most that a kernel may take */
    cl_context context;
    cl_command_queue queue; /* in order */
    cl_mem fault;           /* a GpuFault */
    bool may_have_faulted;  /* something was launched since that was read */
    Arena arena;
    LIST(cl_event) marks;
};
