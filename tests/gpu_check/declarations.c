/* Compiles only if peer_calls.h agrees with NVIDIA's headers. It is no part of the program. */
#include <stddef.h>

#if __has_include(<cudnn.h>)
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>

/* Our constants have NVIDIA's names, so here they need others. */
#include "backends/cuda/loader.h"
#undef LOADER_CONSTANT
#define LOADER_CONSTANT(name, value) OUR_##name = (value),
#include "tests/gpu_check/peer_calls.h"

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
PEER_CONSTANTS(SAME_VALUE)

#define SAME_PLACE(ours, theirs) \
    _Static_assert(offsetof(DnnTrial, ours) == offsetof(cudnnConvolutionFwdAlgoPerf_t, theirs), #ours)
SAME_PLACE(algorithm, algo);
SAME_PLACE(status, status);
SAME_PLACE(math, mathType);
_Static_assert(sizeof(DnnTrial) == sizeof(cudnnConvolutionFwdAlgoPerf_t), "DnnTrial");
#define DnnTrial cudnnConvolutionFwdAlgoPerf_t

#define SAME_TYPE(Result, name, ...) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), Result(__VA_ARGS__)), #name);
COPY_FUNCTIONS(SAME_TYPE)
CUBLAS_FUNCTIONS(SAME_TYPE)
CUDNN_FUNCTIONS(SAME_TYPE)
#endif
