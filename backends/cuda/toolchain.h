/* Builds kernels with NVRTC. It needs no driver: a card's target has its driver's version as `model`. */
#pragma once

#include "backends/backend.h"

MUST_USE Status cuda_toolchain_identify(const Target *target, Hash *out_identity);

/* A binary is a cubin, or PTX for a card that NVRTC does not know, or only the name of a vendor's routine. */
MUST_USE Status cuda_toolchain_compile(Arena *arena, const Target *target, const KernelBatch *batch);

/* VENDOR_NONE for a real kernel. */
VendorRoutine cuda_binary_routine(Bytes binary);
