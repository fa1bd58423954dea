/* The one product of cuBLAS that `make gpu-check` times. */
#include "tests/mock_cuda/blas/descriptors.h"
#include "tests/mock_cuda/blas/product.h"

typedef struct {
    CUstream stream;
} Handle;

EXPORT cublasStatus_t cublasCreate_v2(Handle **out_handle)
{
    if (mock_enter(__func__, NULL))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *out_handle = mock_allocate(sizeof **out_handle);
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasDestroy_v2(Handle *handle)
{
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasSetStream_v2(Handle *handle, CUstream stream)
{
    handle->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}

static Matrix by_columns(const float *address, int rows, int columns, int leading)
{
    return (Matrix){(uintptr_t)address,    CUDA_R_32F, rows, columns, .batches = 1, .row_step = 1,
                    .column_step = leading};
}

EXPORT cublasStatus_t cublasSgemm_v2(Handle *handle, int transpose_a, int transpose_b, int m, int n, int k,
                                     const float *alpha, const float *a, int a_step, const float *b,
                                     int b_step, const float *beta, float *c, int c_step)
{
    REQUIRE(!transpose_a && !transpose_b, NOT_SUPPORTED, "%s: the mock does not transpose", __func__);
    REQUIRE(a_step >= m && b_step >= k && c_step >= m, INVALID_VALUE, "%s: a leading dimension is too small",
            __func__);
    Matrix result = by_columns(c, m, n, c_step);
    Product product = {by_columns(a, m, k, a_step),
                       by_columns(b, k, n, b_step),
                       result,
                       result,
                       .alpha = *alpha,
                       .beta = *beta};
    return mock_enter(__func__, NULL) || mock_enqueue(handle->stream, product_run, &product, sizeof product)
               ? CUBLAS_STATUS_EXECUTION_FAILED
               : CUBLAS_STATUS_SUCCESS;
}
