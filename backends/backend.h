/* What a kind of device must provide. To add one, write a `Backend` in a folder of its own and add a row to
 * the table in backend.c. */
#pragma once

#include <stdatomic.h>

#include "backends/buffer.h"
#include "common/bytes.h"
#include "common/device_spec.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/target.h"

enum { MAX_UNITS = 1024 };

/* A device as it was found. Plain data, so that it can be sent to a worker. */
typedef struct {
    char backend[16];
    char description[96]; /* for people */
    Target target;
    int64_t memory;
    bool exclusive; /* nothing else of ours, and no quota, competes for its units */
    int32_t unit_count;
    int32_t units[MAX_UNITS]; /* its cores, or its card */
} DeviceInfo;

typedef struct {
    const PlanKernel *const *kernels;
    int count;
    /* Called as each is built, in any order, so that no work is lost if a later one fails. */
    void (*built)(void *context, int index, Bytes binary);
    void *context;
} KernelBatch;

typedef struct Device Device;
typedef struct DeviceKernel DeviceKernel;

typedef struct {
    DeviceKernel *kernel;
    void *const *buffers;
    const int64_t *sizes;
    int64_t tasks;
    int64_t bytes;           /* of all its buffers: a hint of how much work it is */
    void *scratch;           /* `scratch_stride` bytes for each of the target's threads */
    int64_t scratch_stride;  /* a multiple of BUFFER_ALIGNMENT */
    const atomic_bool *stop; /* once set, tasks that have not begun may be left out */
} DeviceLaunch;

typedef enum { LAUNCH_DONE, LAUNCH_STOPPED, LAUNCH_FAULTED } LaunchOutcome;

typedef struct {
    const char *name;

    /* In the daemon. A failure is the reason why the device is down. */
    Status (*discover)(const DeviceSpec *spec, DeviceInfo *out_info);

    /* The target that `variant` names, or with NULL, this machine's own. */
    Status (*parse_target)(const char *variant, Target *out_target);

    /* In a compile process. The identity covers all that decides a binary, apart from its source. Both are
     * FAILED_PRECONDITION without a working toolchain. Binaries live in `arena`. */
    Status (*identify_toolchain)(const Target *target, Hash *out_identity);
    Status (*compile)(Arena *arena, const Target *target, const KernelBatch *batch);

    /* In a worker, all from one thread. Memory is aligned to BUFFER_ALIGNMENT, and the worker can address it.
     */
    Status (*open)(const DeviceInfo *info, Device **out_device);
    void (*close)(Device *device);
    Status (*allocate)(Device *device, int64_t bytes, void **out_memory);
    void (*release)(Device *device, void *memory, int64_t bytes);
    Status (*load)(Device *device, Bytes binary, DeviceKernel **out_kernel);
    void (*unload)(Device *device, DeviceKernel *kernel);

    /* A launch sees all that earlier ones wrote. `finish` ends a series of them, and lets the device rest. */
    LaunchOutcome (*launch)(Device *device, const DeviceLaunch *launch, KernelFault *out_fault);
    void (*finish)(Device *device);
} Backend;

/* NULL if there is none of that name. */
const Backend *backend_find(const char *name);

/* Asks the spec's back end. A failure is the reason why the device is down. */
MUST_USE Status backend_discover(const DeviceSpec *spec, DeviceInfo *out_info);

/* The target that a name such as "cpu" or "cpu:avx2" stands for, which this machine need not have. */
MUST_USE Status backend_parse_target(const char *name, const Backend **out_backend, Target *out_target);
