/* Compiles only if the tables of backends/cuda agree with NVIDIA's headers. test_cuda.py compiles it, and the
 * program prints each function that the tables name, with its library and the name that those headers give
 * it. */
#include <stdio.h>

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

/* Our constants have NVIDIA's names, so here they need others. */
#include "backends/cuda/loader.h"
#undef LOADER_CONSTANT
#define LOADER_CONSTANT(name, value) OUR_##name = (value),

#include "backends/cuda/cublaslt.h"
#include "backends/cuda/nvrtc.h"

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
DRIVER_CONSTANTS(SAME_VALUE)
NVRTC_CONSTANTS(SAME_VALUE)
CUBLASLT_CONSTANTS(SAME_VALUE)

#define SAME_SIZE(Ours, Theirs) \
    _Static_assert(sizeof(Ours) == sizeof(Theirs) && _Alignof(Ours) == _Alignof(Theirs), #Ours)
SAME_SIZE(CudaUuid, CUuuid);
SAME_SIZE(LtAlgorithm, cublasLtMatmulAlgo_t);
SAME_SIZE(LtHeuristic, cublasLtMatmulHeuristicResult_t);
SAME_SIZE(LtOperation, cublasLtMatmulDesc_t);
SAME_SIZE(LtLayout, cublasLtMatrixLayout_t);
SAME_SIZE(LtPreference, cublasLtMatmulPreference_t);

#define SAME_MEMBER(ours, theirs)                                                                            \
    _Static_assert(offsetof(LtHeuristic, ours) == offsetof(cublasLtMatmulHeuristicResult_t, theirs) &&       \
                       sizeof((LtHeuristic){0}.ours) == sizeof((cublasLtMatmulHeuristicResult_t){0}.theirs), \
                   #ours)
SAME_MEMBER(algorithm, algo);
SAME_MEMBER(workspace_bytes, workspaceSize);
SAME_MEMBER(state, state);
SAME_MEMBER(waves, wavesCount);

/* Those types have no tags that ours could share. Now that they are known to be alike, they stand for ours.
 */
#define CudaUuid CUuuid
#define LtAlgorithm cublasLtMatmulAlgo_t
#define LtHeuristic cublasLtMatmulHeuristicResult_t
#define LtOperation cublasLtMatmulDesc_t
#define LtLayout cublasLtMatrixLayout_t
#define LtPreference cublasLtMatmulPreference_t

#define SAME_TYPE(Result, name, ...) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), Result(__VA_ARGS__)), #name);
DRIVER_FUNCTIONS(SAME_TYPE)
NVRTC_FUNCTIONS(SAME_TYPE)
CUBLASLT_FUNCTIONS(SAME_TYPE)

#define QUOTE(name) #name
#define PRINT(Result, name, ...) printf("%s %s %s\n", library, #name, QUOTE(name));

int main(void)
{
    const char *library = "stubs/libcuda.so";
    DRIVER_FUNCTIONS(PRINT)
    library = "libnvrtc.so";
    NVRTC_FUNCTIONS(PRINT)
    library = "libcublasLt.so";
    CUBLASLT_FUNCTIONS(PRINT)
    return 0;
}
#endif
