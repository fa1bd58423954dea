#include "backends/cuda/cublaslt.h"

#include <stdio.h>

#include "common/arena.h"

Status cublaslt_open(int architecture, int driver_version, CublasLt *library)
{
    const LoaderSymbol symbols[] = {CUBLASLT_FUNCTIONS(LOADER_SYMBOL)};
    Status first_failure = OK;
    for (int major = loader_newest_version(architecture, driver_version); major >= OLDEST_CUDA; major--) {
        char soname[32];
        snprintf(soname, sizeof soname, "libcublasLt.so.%d", major);
        Status failure = loader_open(soname, true, symbols, COUNT_OF(symbols));
        if (!failure) {
            status_free(first_failure);
            return OK;
        }
        if (first_failure)
            status_free(failure);
        else
            first_failure = failure;
    }
    return first_failure;
}

Status cublaslt_check(const CublasLt *library, LtResult result, const char *action)
{
    if (result == CUBLAS_STATUS_SUCCESS)
        return OK;
    StatusCode code = result == CUBLAS_STATUS_ALLOC_FAILED    ? STATUS_RESOURCE_EXHAUSTED
                      : result == CUBLAS_STATUS_NOT_SUPPORTED ? STATUS_UNIMPLEMENTED
                                                              : STATUS_INTERNAL;
    return status_error(code, "cuBLASLt cannot %s: %s", action, library->cublasLtGetStatusName(result));
}
