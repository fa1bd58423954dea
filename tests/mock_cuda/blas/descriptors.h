/* cuBLASLt's descriptors. Each is a table of attributes, numbered as in cublasLt.h. */
#pragma once

#include "tests/mock_cuda/mock.h"

typedef enum {
    CUBLAS_STATUS_SUCCESS = 0,
    CUBLAS_STATUS_NOT_INITIALIZED = 1,
    CUBLAS_STATUS_INVALID_VALUE = 7,
    CUBLAS_STATUS_EXECUTION_FAILED = 13,
    CUBLAS_STATUS_NOT_SUPPORTED = 15,
} cublasStatus_t;

enum {
    LAYOUT_TYPE,
    LAYOUT_ORDER,
    LAYOUT_ROWS,
    LAYOUT_COLS,
    LAYOUT_LD,
    LAYOUT_BATCH_COUNT,
    LAYOUT_BATCH_OFFSET
};
enum { DESC_COMPUTE_TYPE, DESC_SCALE_TYPE, DESC_POINTER_MODE, DESC_TRANSA, DESC_TRANSB };
enum {
    PREF_MAX_WORKSPACE_BYTES = 1,
    PREF_REDUCTION_SCHEME_MASK = 3,
    PREF_MIN_ALIGNMENT_A /* then B, C and D */ = 5
};
enum { MAX_ATTRIBUTES = 9 };

typedef enum { LAYOUT = 0x4c61, OPERATION, PREFERENCE } DescriptorKind;

typedef struct {
    DescriptorKind kind;
    int64_t values[MAX_ATTRIBUTES];
} Descriptor;

static inline bool descriptor_is(const Descriptor *descriptor, DescriptorKind kind)
{
    return descriptor && descriptor->kind == kind;
}

#define REQUIRE(condition, error, ...)                         \
    do {                                                       \
        if (!(condition)) {                                    \
            mock_complain(CUBLAS_STATUS_##error, __VA_ARGS__); \
            return CUBLAS_STATUS_##error;                      \
        }                                                      \
    } while (0)

/* How many have been created and not destroyed. */
int descriptor_count(void);
