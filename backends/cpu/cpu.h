/* The CPU back end. A device is a set of cores, and a kernel is a shared library from the system's C
 * compiler. */
#pragma once

#include "backends/backend.h"

extern const Backend cpu_backend;
