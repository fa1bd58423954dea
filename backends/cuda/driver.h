/* The part of CUDA's driver API that we call. Each function is in every driver from CUDA 12.0 on. */
#pragma once

#include "backends/cuda/loader.h"

typedef unsigned CudaResult;
typedef int CudaDevice;
typedef unsigned long long CudaAddress;
typedef struct CUctx_st *CudaContext;
typedef struct CUstream_st *CudaStream;
typedef struct CUevent_st *CudaEvent;
typedef struct CUmod_st *CudaModule;
typedef struct CUfunc_st *CudaFunction;

typedef struct {
    char bytes[16];
} CudaUuid;

/* These are the exported names. A name without its _v2 is an older function, often with 32-bit sizes. The
 * exception is cuEventElapsedTime, whose _v2 came only with CUDA 12.8. */
#define DRIVER_FUNCTIONS(X)                                                                                 \
    X(CudaResult, cuInit, unsigned flags)                                                                   \
    X(CudaResult, cuDriverGetVersion, int *version)                                                         \
    X(CudaResult, cuGetErrorName, CudaResult error, const char **name)                                      \
    X(CudaResult, cuGetErrorString, CudaResult error, const char **text)                                    \
    X(CudaResult, cuDeviceGetCount, int *count)                                                             \
    X(CudaResult, cuDeviceGet, CudaDevice *device, int ordinal)                                             \
    X(CudaResult, cuDeviceGetName, char *name, int room, CudaDevice device)                                 \
    X(CudaResult, cuDeviceGetUuid_v2, CudaUuid *uuid, CudaDevice device)                                    \
    X(CudaResult, cuDeviceTotalMem_v2, size_t *bytes, CudaDevice device)                                    \
    X(CudaResult, cuDeviceGetAttribute, int *value, unsigned attribute, CudaDevice device)                  \
    X(CudaResult, cuDevicePrimaryCtxSetFlags_v2, CudaDevice device, unsigned flags)                         \
    X(CudaResult, cuDevicePrimaryCtxRetain, CudaContext *context, CudaDevice device)                        \
    X(CudaResult, cuDevicePrimaryCtxRelease_v2, CudaDevice device)                                          \
    X(CudaResult, cuCtxSetCurrent, CudaContext context)                                                     \
    X(CudaResult, cuStreamCreate, CudaStream *stream, unsigned flags)                                       \
    X(CudaResult, cuStreamDestroy_v2, CudaStream stream)                                                    \
    X(CudaResult, cuStreamQuery, CudaStream stream)                                                         \
    X(CudaResult, cuStreamSynchronize, CudaStream stream)                                                   \
    X(CudaResult, cuMemGetInfo_v2, size_t *free, size_t *total)                                             \
    X(CudaResult, cuMemAlloc_v2, CudaAddress *address, size_t bytes)                                        \
    X(CudaResult, cuMemFree_v2, CudaAddress address)                                                        \
    X(CudaResult, cuMemHostAlloc, void **memory, size_t bytes, unsigned flags)                              \
    X(CudaResult, cuMemFreeHost, void *memory)                                                              \
    X(CudaResult, cuMemcpyHtoDAsync_v2, CudaAddress to, const void *from, size_t bytes, CudaStream)         \
    X(CudaResult, cuMemcpyDtoHAsync_v2, void *to, CudaAddress from, size_t bytes, CudaStream)               \
    X(CudaResult, cuMemsetD8Async, CudaAddress to, unsigned char value, size_t bytes, CudaStream)           \
    X(CudaResult, cuModuleLoadData, CudaModule *module, const void *image)                                  \
    X(CudaResult, cuModuleUnload, CudaModule module)                                                        \
    X(CudaResult, cuModuleGetFunction, CudaFunction *function, CudaModule module, const char *name)         \
    X(CudaResult, cuLaunchKernel, CudaFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CudaStream stream,       \
      void **arguments, void **extra)                                                                       \
    X(CudaResult, cuEventCreate, CudaEvent *event, unsigned flags)                                          \
    X(CudaResult, cuEventDestroy_v2, CudaEvent event)                                                       \
    X(CudaResult, cuEventRecord, CudaEvent event, CudaStream stream)                                        \
    X(CudaResult, cuEventQuery, CudaEvent event)                                                            \
    X(CudaResult, cuEventSynchronize, CudaEvent event)                                                      \
    X(CudaResult, cuEventElapsedTime, float *milliseconds, CudaEvent start, CudaEvent end)

#define DRIVER_CONSTANTS(X)                               \
    X(CUDA_SUCCESS, 0)                                    \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                        \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                        \
    X(CUDA_ERROR_NO_DEVICE, 100)                          \
    X(CUDA_ERROR_NOT_READY, 600)                          \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)            \
    X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)             \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)       \
    X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 2)             \
    X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 3)             \
    X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 4)             \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8) \
    X(CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10)                  \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)       \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)               \
    X(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 33)                 \
    X(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 34)              \
    X(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 50)              \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)   \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)   \
    X(CU_COMPUTEMODE_PROHIBITED, 2)                       \
    X(CU_COMPUTEMODE_EXCLUSIVE_PROCESS, 3)                \
    X(CU_CTX_SCHED_BLOCKING_SYNC, 4)                      \
    X(CU_STREAM_NON_BLOCKING, 1)                          \
    X(CU_EVENT_BLOCKING_SYNC, 1)                          \
    X(CU_EVENT_DISABLE_TIMING, 2)

enum { DRIVER_CONSTANTS(LOADER_CONSTANT) };

typedef struct {
    DRIVER_FUNCTIONS(LOADER_MEMBER)
    int version; /* the newest CUDA that it can run */
} Driver;

/* Loads and starts the driver. A failure is one line that says why there are no cards. */
MUST_USE Status driver_open(Driver *library);

/* `action` finishes the sentence "cannot ...". A lack of memory or registers is RESOURCE_EXHAUSTED. */
MUST_USE Status driver_check(const Driver *driver, CudaResult result, const char *action);
