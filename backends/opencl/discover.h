/* The OpenCL devices of every platform, and their limits. */
#pragma once

#include "backends/backend.h"
#include "backends/opencl/api.h"

typedef struct {
    cl_platform_id platform;
    cl_device_id id;
    Hash identity;  /* of its kind and its driver, which together decide what a binary suits */
    uint32_t model; /* the same in brief, and never 0 */
    bool is_usable; /* it is available, and has OpenCL 1.2 and a compiler */
} OpenclDevice;

typedef LIST(OpenclDevice) OpenclDevices;

/* In the loader's order. With none, FAILED_PRECONDITION. */
MUST_USE Status opencl_list_devices(Arena *arena, OpenclDevices *out_devices);

/* Reads a property that is an unsigned number of any width; 0 if the device lacks it. */
int64_t opencl_device_number(const OpenclDevice *device, cl_device_info property);

MUST_USE Status opencl_create_context(const OpenclDevice *device, cl_context *out_context);

MUST_USE Status opencl_discover(Arena *arena, const DeviceSpec *spec, DeviceInfos *out_infos);
MUST_USE Status opencl_parse_target(const char *variant, Target *out_target);
