#include "backends/opencl/discover.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <string.h>

/* Drivers for CPUs allow larger blocks than any GPU does, but keep all of a block's arrays on one stack. */
enum { MOST_BLOCK_THREADS = 1024 };
enum { MAX_PLATFORMS = 16, MAX_DIMENSIONS = 16 };

static char *device_text(Arena *arena, cl_device_id device, cl_device_info property)
{
    size_t size = 0;
    cl.GetDeviceInfo(device, property, 0, NULL, &size);
    char *text = arena_alloc(arena, size + 1);
    cl.GetDeviceInfo(device, property, size, text, NULL);
    return text;
}

static char *platform_text(Arena *arena, cl_platform_id platform, cl_platform_info property)
{
    size_t size = 0;
    cl.GetPlatformInfo(platform, property, 0, NULL, &size);
    char *text = arena_alloc(arena, size + 1);
    cl.GetPlatformInfo(platform, property, size, text, NULL);
    return text;
}

int64_t opencl_device_number(const OpenclDevice *device, cl_device_info property)
{
    union {
        cl_uint narrow;
        cl_ulong wide;
    } value = {.wide = 0};
    size_t size = 0;
    if (cl.GetDeviceInfo(device->id, property, sizeof value, &value, &size) != CL_SUCCESS)
        return 0;
    return size == sizeof value.narrow ? value.narrow
           : value.wide > INT64_MAX    ? INT64_MAX
                                       : (int64_t)value.wide;
}

/* Versions read "OpenCL MAJOR.MINOR ...", and so sort as text. */
static bool is_usable(Arena *arena, const OpenclDevice *device)
{
    return opencl_device_number(device, CL_DEVICE_AVAILABLE) &&
           opencl_device_number(device, CL_DEVICE_COMPILER_AVAILABLE) &&
           strverscmp(device_text(arena, device->id, CL_DEVICE_VERSION), "OpenCL 1.2") >= 0;
}

static void identify(Arena *arena, OpenclDevice *device)
{
    static const cl_device_info properties[] = {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION};
    Hash identity =
        hash_extend_string((Hash){0}, platform_text(arena, device->platform, CL_PLATFORM_VERSION));
    for (int i = 0; i < COUNT_OF(properties); i++)
        identity = hash_extend_string(identity, device_text(arena, device->id, properties[i]));
    device->identity = identity;
    memcpy(&device->model, identity.bytes, sizeof device->model);
    device->model |= 1;
}

/* A platform whose driver finds no hardware fails, which must not hide the others. */
static void add_devices(Arena *arena, cl_platform_id platform, OpenclDevices *devices)
{
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    if (cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count) != CL_SUCCESS)
        return;
    for (cl_uint i = 0; i < count && i < MAX_DEVICES; i++) {
        OpenclDevice device = {.platform = platform, .id = ids[i]};
        identify(arena, &device);
        device.is_usable = is_usable(arena, &device);
        LIST_PUSH(arena, *devices, device);
    }
}

Status opencl_list_devices(Arena *arena, OpenclDevices *out_devices)
{
    TRY(opencl_load());
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    if (cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS || count == 0)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "no OpenCL driver; install the card's, or pocl-opencl-icd to use the CPU");
    *out_devices = (OpenclDevices){0};
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++)
        add_devices(arena, platforms[i], out_devices);
    if (out_devices->count == 0)
        return status_error(STATUS_FAILED_PRECONDITION, "no OpenCL driver lists a device; see `clinfo`");
    return OK;
}

Status opencl_create_context(const OpenclDevice *device, cl_context *out_context)
{
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)device->platform, 0};
    cl_int error;
    *out_context = cl.CreateContext(properties, 1, &device->id, NULL, NULL, &error);
    return opencl_check(error, "open the OpenCL device");
}

static int32_t at_most(uint64_t value, int32_t most)
{
    return value < (uint64_t)most ? (int32_t)value : most;
}

/* OpenCL 1.2 does not tell a warp's width, or a thread's registers, so the typical ones stay. */
static Target measure_target(const OpenclDevice *device)
{
    Target target = target_for_opencl();
    GpuTarget *gpu = &target.gpu;
    gpu->model = device->model;
    gpu->features = opencl_device_number(device, CL_DEVICE_DOUBLE_FP_CONFIG) ? GPU_HAS_F64 : 0;
    gpu->units = at_most(opencl_device_number(device, CL_DEVICE_MAX_COMPUTE_UNITS), INT32_MAX);
    gpu->shared_bytes = at_most(opencl_device_number(device, CL_DEVICE_LOCAL_MEM_SIZE), INT32_MAX);
    gpu->block_threads =
        at_most(opencl_device_number(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), MOST_BLOCK_THREADS);
    gpu->warp = at_most(gpu->warp, gpu->block_threads);

    size_t limits[MAX_DIMENSIONS] = {1, 1, 1};
    cl.GetDeviceInfo(device->id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof limits, limits, NULL);
    for (int axis = 0; axis < 3; axis++)
        gpu->block_limits[axis] = at_most(limits[axis], gpu->block_threads);
    return target;
}

static void read_uuid(Arena *arena, const OpenclDevice *device, DeviceInfo *info)
{
    cl_uchar uuid[CL_UUID_SIZE_KHR];
    if (!strstr(device_text(arena, device->id, CL_DEVICE_EXTENSIONS), "cl_khr_device_uuid") ||
        cl.GetDeviceInfo(device->id, CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL) != CL_SUCCESS)
        return;
    char *end = info->uuid;
    for (int i = 0; i < CL_UUID_SIZE_KHR; i++)
        end += snprintf(end, sizeof "-00", "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
}

static DeviceInfo describe(Arena *arena, const DeviceSpec *spec, const OpenclDevice *device, int place)
{
    int64_t memory = opencl_device_number(device, CL_DEVICE_GLOBAL_MEM_SIZE);
    DeviceInfo info = {
        .target = measure_target(device),
        .memory = spec->memory && spec->memory < memory ? spec->memory : memory,
        .largest_allocation = opencl_device_number(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .preallocate = spec->preallocate,
        .is_processor = opencl_device_number(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU,
        .unit_count = 1,
        .units = {place},
    };
    snprintf(info.description, sizeof info.description, "%s", device_text(arena, device->id, CL_DEVICE_NAME));
    read_uuid(arena, device, &info);
    char version[16] = "";
    sscanf(device_text(arena, device->id, CL_DEVICE_VERSION), "OpenCL %15s", version);
    device_info_add_component(&info, "OpenCL", "1.2", version);
    device_info_add_component(&info, platform_text(arena, device->platform, CL_PLATFORM_NAME), "",
                              device_text(arena, device->id, CL_DRIVER_VERSION));
    return info;
}

Status opencl_discover(Arena *arena, const DeviceSpec *spec, DeviceInfos *out_infos)
{
    OpenclDevices devices;
    TRY(opencl_list_devices(arena, &devices));
    for (int i = 0; i < devices.count; i++)
        LIST_PUSH(arena, *out_infos, describe(arena, spec, &devices.items[i], i));
    return OK;
}

Status opencl_parse_target(const char *variant, Target *out_target)
{
    if (variant)
        return status_error(STATUS_INVALID_ARGUMENT, "no OpenCL target \"%s\"; write opencl alone", variant);
    *out_target = target_for_opencl();
    return OK;
}
