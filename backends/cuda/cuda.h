/* The CUDA back end. A device is a card, and a kernel is a cubin from NVRTC or a call of cuBLASLt. */
#pragma once

#include "backends/backend.h"

extern const Backend cuda_backend;
