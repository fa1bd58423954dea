/* What a kind of device must provide. To add one, write a `Backend` in a folder of its own and add a row to
 * the table in backend.c. */
#pragma once

#include <stdatomic.h>

#include "backends/buffer.h"
#include "common/bytes.h"
#include "common/device_spec.h"
#include "common/sandbox.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/target.h"

enum { MAX_UNITS = 1024, MAX_COMPONENTS = 4 };

/* A driver or library that a device relies on. */
typedef struct {
    char name[32];
    char built_against[32], loaded[64]; /* versions; `loaded` is empty if it is absent */
} Component;

/* A device as it was found. Plain data, so that it can be sent to a worker. */
typedef struct {
    char backend[16];
    char description[96]; /* for people */
    char uuid[48];        /* a card's, as its maker's tools print it; may be empty */
    Target target;
    int64_t memory;
    int64_t largest_allocation; /* 0 if only `memory` limits it */
    bool preallocate;
    bool is_processor; /* an OpenCL device that is the machine's CPU, and so is served only if asked for */
    bool exclusive;    /* nothing else of ours, and no quota, competes for its units */
    int32_t unit_count;
    int32_t units[MAX_UNITS]; /* its cores, or its card's place in the back end's list */
    int32_t component_count;
    Component components[MAX_COMPONENTS];
} DeviceInfo;

typedef LIST(DeviceInfo) DeviceInfos;

Component *device_info_add_component(DeviceInfo *info, const char *name, const char *built_against,
                                     const char *loaded);

typedef struct {
    const PlanKernel *const *kernels;
    int count;
    /* Called as each is built, in any order but one at a time, so that no work is lost if a later one fails.
     */
    void (*built)(void *context, int index, Bytes binary);
    void *context;
} KernelBatch;

/* A `built` whose context is an array of Bytes, with a place for each kernel. */
void kernel_batch_keep(void *binaries, int index, Bytes binary);

typedef struct Device Device;
typedef struct DeviceKernel DeviceKernel;

/* A place in a device's memory. OpenCL has no arithmetic on what `allocate` gives, so the two stay apart. */
typedef struct {
    void *memory;
    int64_t offset;
} DeviceAddress;

static inline DeviceAddress device_address_plus(DeviceAddress address, int64_t bytes)
{
    return (DeviceAddress){address.memory, address.offset + bytes};
}

typedef struct {
    DeviceKernel *kernel;
    const DeviceAddress *buffers; /* each aligned to BUFFER_ALIGNMENT; an empty one's `memory` may be NULL */
    const int64_t *sizes;
    int buffer_count, size_count;
    int32_t tag; /* not 0; names this launch if it faults */

    /* On a CPU */
    int64_t tasks;
    int64_t bytes;           /* of all its buffers: a hint of how much work it is */
    DeviceAddress scratch;   /* `scratch_stride` bytes for each of the target's threads */
    int64_t scratch_stride;  /* a multiple of BUFFER_ALIGNMENT */
    const atomic_bool *stop; /* once set, tasks may be left out or cut short */

    /* On a GPU. None is 0. */
    int64_t grid[3], block[3];
} DeviceLaunch;

/* A failure of any call in a worker is RESOURCE_EXHAUSTED if the device lacks the memory or the registers,
 * and the device is sound after it. DATA_LOSS says that the device is lost to this process, as after a sticky
 * CUDA error, and only `close` may follow. */
typedef struct {
    const char *name;
    bool shares_host_memory; /* its addresses are the worker's own, so requests' tensors need no copy */
    SandboxKind sandbox;     /* of the processes that call it */

    /* A CPU gives the one device that `spec` describes. The others give every card that they find, in PCI
     * order where they know it. That loads a driver, so the daemon does it in a short-lived process. A
     * failure is one line that says why there is no device. */
    Status (*discover)(Arena *arena, const DeviceSpec *spec, DeviceInfos *out_infos);

    /* The target that `variant` names, or with NULL, a usual one. It loads no driver. */
    Status (*parse_target)(const char *variant, Target *out_target);

    /* In a compile process. The identity covers all that decides a binary, apart from its source. Both are
     * FAILED_PRECONDITION without a working toolchain. Binaries live in `arena`. */
    Status (*identify_toolchain)(const Target *target, Hash *out_identity);
    Status (*compile)(Arena *arena, const Target *target, const KernelBatch *batch);

    /* The rest are called in a worker, all from one thread. `open` takes from the target's features what
     * turns out not to work, and logs why. */
    Status (*open)(DeviceInfo *info, Device **out_device);
    void (*close)(Device *device);

    /* Memory is aligned to BUFFER_ALIGNMENT. Releasing waits for any work that still uses it. The worker
     * pools it, so these may be slow. */
    Status (*allocate)(Device *device, int64_t bytes, void **out_memory);
    void (*release)(Device *device, void *memory, int64_t bytes);
    Status (*load)(Device *device, Bytes binary, DeviceKernel **out_kernel);
    void (*unload)(Device *device, DeviceKernel *kernel);

    /* These four take effect in the order called, and may return before they have. But `copy_in` is done with
     * `from` when it returns, and `copy_out` has filled `to`. A launch that was stopped is CANCELLED. */
    Status (*copy_in)(Device *device, DeviceAddress to, const void *from, int64_t bytes);
    Status (*copy_out)(Device *device, void *to, DeviceAddress from, int64_t bytes);
    Status (*fill)(Device *device, DeviceAddress to, uint8_t value, int64_t bytes);
    Status (*launch)(Device *device, const DeviceLaunch *launch);

    /* Waits for all of that. Gives the first fault since the last wait, with a `tag` of 0 for none. */
    Status (*wait)(Device *device, GpuFault *out_fault);

    /* `mark` notes the device's own time at this point in its work, under a number from 0 up that may be used
     * again. `elapsed` waits for the later of two marks, and gives the nanoseconds between them. */
    Status (*mark)(Device *device, int number);
    Status (*elapsed)(Device *device, int first, int second, int64_t *out_time);

    /* The bytes that every program together holds on the card, or -1 if the driver will not say. May be NULL.
     */
    int64_t (*memory_taken)(Device *device);

    /* No more work is coming for now. May be NULL. */
    void (*rest)(Device *device);
} Backend;

/* NULL if there is none of that name. */
const Backend *backend_find(const char *name);

/* Enters the sandbox that suits the back end of that name, or with NULL, the strictest. */
MUST_USE Status backend_enter_sandbox(const char *name);

/* Asks the spec's back end. A failure is the reason why there is no device. */
MUST_USE Status backend_discover(Arena *arena, const DeviceSpec *spec, DeviceInfos *out_infos);

/* The target that a name such as "cpu:avx2" or "cuda:sm_90" stands for, which this machine need not have. */
MUST_USE Status backend_parse_target(const char *name, const Backend **out_backend, Target *out_target);
