/* The compiler in a device's driver, which turns OpenCL C into that driver's own binaries. */
#pragma once

#include "backends/opencl/discover.h"

MUST_USE Status opencl_identify_toolchain(const Target *target, Hash *out_identity);
MUST_USE Status opencl_compile(Arena *arena, const Target *target, const KernelBatch *batch);

/* A program must be built even if it was made from a binary, and with the same options. */
cl_int opencl_build(const OpenclDevice *device, cl_program program);
