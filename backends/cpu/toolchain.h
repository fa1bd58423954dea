/* Builds kernels with the system's C compiler: $CC, or else the first of cc, gcc and clang on the PATH.
 * Sources and binaries pass through memfds. */
#pragma once

#include "backends/backend.h"

MUST_USE Status toolchain_identify(const Target *target, Hash *out_identity);

/* Runs one compiler for each core that we may use. */
MUST_USE Status toolchain_compile(Arena *arena, const Target *target, const KernelBatch *batch);
