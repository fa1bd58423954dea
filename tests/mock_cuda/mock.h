/* What the mock libraries share. They stand in for NVIDIA's, follow its headers and documentation, and
 * take the strictest reading of them. One thread at a time may call the driver and cuBLASLt.
 * docs/development.md lists their settings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

#define TRY(call)                 \
    do {                          \
        int try_failure = (call); \
        if (try_failure)          \
            return try_failure;   \
    } while (0)

#define CUDA_ERRORS(X)                                                             \
    X(INVALID_VALUE, 1, "invalid argument")                                        \
    X(OUT_OF_MEMORY, 2, "out of memory")                                           \
    X(NOT_INITIALIZED, 3, "initialization error")                                  \
    X(STUB_LIBRARY, 34, "CUDA driver is a stub library")                           \
    X(DEVICE_UNAVAILABLE, 46, "CUDA-capable device(s) is/are busy or unavailable") \
    X(NO_DEVICE, 100, "no CUDA-capable device is detected")                        \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                               \
    X(INVALID_IMAGE, 200, "device kernel image is invalid")                        \
    X(INVALID_CONTEXT, 201, "invalid device context")                              \
    X(NO_BINARY_FOR_GPU, 209, "no kernel image is available for the device")       \
    X(UNSUPPORTED_PTX_VERSION, 222, "the PTX is from a newer toolchain")           \
    X(INVALID_HANDLE, 400, "invalid resource handle")                              \
    X(NOT_FOUND, 500, "named symbol not found")                                    \
    X(NOT_READY, 600, "device not ready")                                          \
    X(ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")            \
    X(LAUNCH_OUT_OF_RESOURCES, 701, "too many resources requested")                \
    X(MISALIGNED_ADDRESS, 716, "misaligned address")                               \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                            \
    X(NOT_SUPPORTED, 801, "operation not supported")                               \
    X(SYSTEM_DRIVER_MISMATCH, 803, "system has unsupported display driver / cuda driver combination")

enum {
    CUDA_SUCCESS,
#define X(name, number, text) CUDA_ERROR_##name = (number),
    CUDA_ERRORS(X)
#undef X
};

typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct Stream *CUstream;

static inline int mock_setting(const char *name, int usual)
{
    const char *text = getenv(name);
    return text && *text ? (int)strtol(text, NULL, 10) : usual;
}

/* Zeroed memory for the mock's own records. */
static inline void *mock_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        abort();
    return memory;
}

/* The rest is what the driver offers to cuBLASLt. */

/* Reports a broken rule, on standard error and in the journal, and gives `code` back. */
EXPORT int mock_complain(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds "WHAT CARD" to the journal, for the current card. */
EXPORT void mock_note(const char *what);

/* Whether MOCK_CUDA_CARDS gives the current card this flaw. */
EXPORT bool mock_has_flaw(const char *name);

EXPORT int mock_architecture(void);

/* The current context, if it is sound. */
EXPORT CUresult mock_enter(const char *call, void **out_context);

/* Where a range of the current card's memory is really kept. NULL unless one allocation holds all of it. */
EXPORT void *mock_resolve(CUdeviceptr address, size_t bytes);

/* Has `run` called on a copy of `data` when somebody waits for it. Its failure is sticky. */
EXPORT CUresult mock_enqueue(CUstream stream, CUresult (*run)(void *data), const void *data, size_t size);
