/* The back end for any device with an OpenCL 1.2 driver. */
#pragma once

#include "backends/backend.h"

extern const Backend opencl_backend;
