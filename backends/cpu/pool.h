/* The threads of a CPU device. The thread that creates the pool is one of them, and the only one to call it.
 */
#pragma once

#include "backends/backend.h"

typedef struct ThreadPool ThreadPool;

/* A `DeviceLaunch`, with pointers for its addresses. */
typedef struct {
    void *const *buffers;
    const int64_t *sizes;
    int64_t tasks, bytes;
    void *scratch;
    int64_t scratch_stride;
    const atomic_bool *stop;
} PoolLaunch;

typedef enum { LAUNCH_DONE, LAUNCH_STOPPED, LAUNCH_FAULTED } LaunchOutcome;

/* Moves the calling thread to the device's cores, and has it flush denormals, until `pool_destroy`. */
MUST_USE Status pool_create(const DeviceInfo *device, ThreadPool **out_pool);
void pool_destroy(ThreadPool *pool);

/* Returns once every task has run or been left out. The other threads then spin, awaiting the next launch. */
LaunchOutcome pool_run(ThreadPool *pool, KernelFunction *function, const PoolLaunch *launch,
                       KernelFault *out_fault);

/* Lets them sleep at once. */
void pool_rest(ThreadPool *pool);
