/* A kernel on the card: loading its binary, and launching it. */
#pragma once

#include "backends/cuda/stream.h"

typedef struct {
    CudaModule module;
    CudaFunction function;
} CudaLibrary;

MUST_USE Status cuda_library_open(Stream *stream, Bytes binary, CudaLibrary *out_library);
void cuda_library_close(Stream *stream, const CudaLibrary *library);

/* `fault` is the address of a GpuFault. */
MUST_USE Status cuda_library_launch(Stream *stream, const CudaLibrary *library, const GpuTarget *limits,
                                    const DeviceLaunch *launch, CudaAddress fault);
