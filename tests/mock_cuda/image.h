/* What the mock NVRTC hands to the mock driver: a shared library for this CPU, after a line of text. */
#pragma once

/* The line gives the architecture, NVRTC's version and the library's size. In "PTX" the library is in
 * hexadecimal, so that the whole is a string. */
#define CUBIN_HEADER "\177ELF mock cubin"
#define PTX_HEADER "// mock PTX"

/* For each __global__ function NAME, the library has a MockKernel called mock_kernel_NAME. */
#define KERNEL_PREFIX "mock_kernel_"
#define SHARED_SECTION "mock_shared"

enum { MAX_SHARED_BYTES = 48 << 10 };
