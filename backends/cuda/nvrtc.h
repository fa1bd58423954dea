/* The part of NVRTC, NVIDIA's run-time compiler, that we call; and which of its versions suits a card. */
#pragma once

#include "backends/cuda/loader.h"

typedef unsigned NvrtcResult;
typedef struct _nvrtcProgram *NvrtcProgram;

#define NVRTC_FUNCTIONS(X)                                                                                  \
    X(NvrtcResult, nvrtcVersion, int *major, int *minor)                                                    \
    X(const char *, nvrtcGetErrorString, NvrtcResult result)                                                \
    X(NvrtcResult, nvrtcGetNumSupportedArchs, int *count)                                                   \
    X(NvrtcResult, nvrtcGetSupportedArchs, int *architectures)                                              \
    X(NvrtcResult, nvrtcCreateProgram, NvrtcProgram *program, const char *source, const char *name,         \
      int header_count, const char *const *headers, const char *const *header_names)                        \
    X(NvrtcResult, nvrtcDestroyProgram, NvrtcProgram *program)                                              \
    X(NvrtcResult, nvrtcCompileProgram, NvrtcProgram program, int option_count, const char *const *options) \
    X(NvrtcResult, nvrtcGetProgramLogSize, NvrtcProgram program, size_t *size)                              \
    X(NvrtcResult, nvrtcGetProgramLog, NvrtcProgram program, char *log)                                     \
    X(NvrtcResult, nvrtcGetCUBINSize, NvrtcProgram program, size_t *size)                                   \
    X(NvrtcResult, nvrtcGetCUBIN, NvrtcProgram program, char *cubin)                                        \
    X(NvrtcResult, nvrtcGetPTXSize, NvrtcProgram program, size_t *size)                                     \
    X(NvrtcResult, nvrtcGetPTX, NvrtcProgram program, char *ptx)

#define NVRTC_CONSTANTS(X)          \
    X(NVRTC_SUCCESS, 0)             \
    X(NVRTC_ERROR_OUT_OF_MEMORY, 1) \
    X(NVRTC_ERROR_COMPILATION, 6)   \
    X(NVRTC_ERROR_BUILTIN_OPERATION_FAILURE, 7)

enum { NVRTC_CONSTANTS(LOADER_CONSTANT) };

typedef struct {
    NVRTC_FUNCTIONS(LOADER_MEMBER)
    int version;
    int architecture; /* to compile for */
    bool makes_ptx;   /* it does not know the card, so the driver must finish the job */
} Nvrtc;

/* Opens the newest NVRTC that makes cubins for `architecture` which a driver of that version can load; or
 * failing that, one whose PTX it can. A `driver_version` of 0 stands for any. FAILED_PRECONDITION says what
 * to install. */
MUST_USE Status nvrtc_open(int architecture, int driver_version, Nvrtc *out_nvrtc);
