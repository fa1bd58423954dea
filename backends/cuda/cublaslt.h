/* The part of cuBLASLt, NVIDIA's library of matrix products, that we call. */
#pragma once

#include <stdint.h>

#include "backends/cuda/driver.h"

#define CUBLASLT_BUILT_AGAINST "13.1.0"

typedef unsigned LtResult;
typedef struct cublasLtContext *LtHandle;
typedef struct LtOperationRecord *LtOperation;
typedef struct LtLayoutRecord *LtLayout;
typedef struct LtPreferenceRecord *LtPreference;

typedef struct {
    uint64_t data[8];
} LtAlgorithm;

typedef struct {
    LtAlgorithm algorithm;
    size_t workspace_bytes;
    LtResult state;
    float waves;
    int reserved[4];
} LtHeuristic;

#define CUBLASLT_FUNCTIONS(X)                                                                                \
    X(size_t, cublasLtGetVersion, void)                                                                      \
    X(const char *, cublasLtGetStatusName, LtResult result)                                                  \
    X(LtResult, cublasLtCreate, LtHandle *handle)                                                            \
    X(LtResult, cublasLtDestroy, LtHandle handle)                                                            \
    X(LtResult, cublasLtMatmulDescCreate, LtOperation *operation, unsigned sum_type, unsigned scale_type)    \
    X(LtResult, cublasLtMatmulDescSetAttribute, LtOperation, unsigned attribute, const void *, size_t)       \
    X(LtResult, cublasLtMatmulDescDestroy, LtOperation operation)                                            \
    X(LtResult, cublasLtMatrixLayoutCreate, LtLayout *layout, unsigned type, uint64_t rows,                  \
      uint64_t columns, int64_t column_step)                                                                 \
    X(LtResult, cublasLtMatrixLayoutSetAttribute, LtLayout, unsigned attribute, const void *, size_t)        \
    X(LtResult, cublasLtMatrixLayoutDestroy, LtLayout layout)                                                \
    X(LtResult, cublasLtMatmulPreferenceCreate, LtPreference *preference)                                    \
    X(LtResult, cublasLtMatmulPreferenceSetAttribute, LtPreference, unsigned attribute, const void *,        \
      size_t)                                                                                                \
    X(LtResult, cublasLtMatmulPreferenceDestroy, LtPreference preference)                                    \
    X(LtResult, cublasLtMatmulAlgoGetHeuristic, LtHandle handle, LtOperation operation, LtLayout a,          \
      LtLayout b, LtLayout c, LtLayout d, LtPreference preference, int room, LtHeuristic *found, int *count) \
    X(LtResult, cublasLtMatmul, LtHandle handle, LtOperation operation, const void *alpha, const void *a,    \
      LtLayout, const void *b, LtLayout, const void *beta, const void *c, LtLayout, void *d, LtLayout,       \
      const LtAlgorithm *algorithm, void *workspace, size_t workspace_bytes, CudaStream stream)

#define CUBLASLT_CONSTANTS(X)                         \
    X(CUBLAS_STATUS_SUCCESS, 0)                       \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)                  \
    X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                \
    X(CUBLAS_OP_N, 0)                                 \
    X(CUBLAS_OP_T, 1)                                 \
    X(CUBLAS_COMPUTE_32F, 68)                         \
    X(CUBLAS_COMPUTE_64F, 70)                         \
    X(CUDA_R_32F, 0)                                  \
    X(CUDA_R_64F, 1)                                  \
    X(CUDA_R_16F, 2)                                  \
    X(CUDA_R_16BF, 14)                                \
    X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                 \
    X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                 \
    X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)          \
    X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
    X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)    \
    X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)  \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)  \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)  \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)  \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)  \
    X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

enum { CUBLASLT_CONSTANTS(LOADER_CONSTANT) };

typedef struct {
    CUBLASLT_FUNCTIONS(LOADER_MEMBER)
} CublasLt;

/* Opens the newest that suits the card and the driver. */
MUST_USE Status cublaslt_open(int architecture, int driver_version, CublasLt *library);

/* `action` finishes the sentence "cannot ...". */
MUST_USE Status cublaslt_check(const CublasLt *library, LtResult result, const char *action);
