/* What the peers call, beyond the back end's own table. declarations.c checks it against NVIDIA's headers. */
#pragma once

#include "backends/cuda/driver.h"

#define COPY_FUNCTIONS(X) \
    X(CudaResult, cuMemcpyDtoDAsync_v2, CudaAddress to, CudaAddress from, size_t bytes, CudaStream)

typedef struct cublasContext *BlasHandle;

#define CUBLAS_FUNCTIONS(X)                                                                                  \
    X(unsigned, cublasCreate_v2, BlasHandle *handle)                                                         \
    X(unsigned, cublasDestroy_v2, BlasHandle handle)                                                         \
    X(unsigned, cublasSetStream_v2, BlasHandle handle, CudaStream stream)                                    \
    X(unsigned, cublasSgemm_v2, BlasHandle handle, unsigned transpose_a, unsigned transpose_b, int m, int n, \
      int k, const float *alpha, const float *a, int a_step, const float *b, int b_step, const float *beta,  \
      float *c, int c_step)

typedef struct cudnnContext *DnnHandle;
typedef struct cudnnTensorStruct *DnnTensor;
typedef struct cudnnFilterStruct *DnnFilter;
typedef struct cudnnConvolutionStruct *DnnConvolution;
typedef struct cudnnPoolingStruct *DnnPooling;
typedef struct cudnnActivationStruct *DnnActivation;

typedef struct {
    unsigned algorithm, status;
    float milliseconds;
    size_t workspace_bytes;
    unsigned determinism, math;
    int reserved[3];
} DnnTrial;

#define CUDNN_FUNCTIONS(X)                                                                                  \
    X(const char *, cudnnGetErrorString, unsigned status)                                                   \
    X(unsigned, cudnnCreate, DnnHandle *handle)                                                             \
    X(unsigned, cudnnDestroy, DnnHandle handle)                                                             \
    X(unsigned, cudnnSetStream, DnnHandle handle, CudaStream stream)                                        \
    X(unsigned, cudnnCreateTensorDescriptor, DnnTensor *tensor)                                             \
    X(unsigned, cudnnSetTensor4dDescriptor, DnnTensor, unsigned format, unsigned type, int n, int c, int h, \
      int w)                                                                                                \
    X(unsigned, cudnnCreateFilterDescriptor, DnnFilter *filter)                                             \
    X(unsigned, cudnnSetFilter4dDescriptor, DnnFilter, unsigned type, unsigned format, int k, int c, int h, \
      int w)                                                                                                \
    X(unsigned, cudnnCreateConvolutionDescriptor, DnnConvolution *convolution)                              \
    X(unsigned, cudnnSetConvolution2dDescriptor, DnnConvolution, int pad_h, int pad_w, int stride_h,        \
      int stride_w, int dilation_h, int dilation_w, unsigned mode, unsigned type)                           \
    X(unsigned, cudnnSetConvolutionMathType, DnnConvolution, unsigned math)                                 \
    X(unsigned, cudnnCreatePoolingDescriptor, DnnPooling *pooling)                                          \
    X(unsigned, cudnnSetPooling2dDescriptor, DnnPooling, unsigned mode, unsigned nan, int window_h,         \
      int window_w, int pad_h, int pad_w, int stride_h, int stride_w)                                       \
    X(unsigned, cudnnCreateActivationDescriptor, DnnActivation *activation)                                 \
    X(unsigned, cudnnSetActivationDescriptor, DnnActivation, unsigned mode, unsigned nan, double ceiling)   \
    X(unsigned, cudnnFindConvolutionForwardAlgorithmEx, DnnHandle, DnnTensor, const void *x, DnnFilter,     \
      const void *w, DnnConvolution, DnnTensor, void *y, int room, int *count, DnnTrial *trials,            \
      void *workspace, size_t workspace_bytes)                                                              \
    X(unsigned, cudnnConvolutionForward, DnnHandle, const void *alpha, DnnTensor, const void *x, DnnFilter, \
      const void *w, DnnConvolution, unsigned algorithm, void *workspace, size_t workspace_bytes,           \
      const void *beta, DnnTensor, void *y)                                                                 \
    X(unsigned, cudnnConvolutionBiasActivationForward, DnnHandle, const void *alpha, DnnTensor,             \
      const void *x, DnnFilter, const void *w, DnnConvolution, unsigned algorithm, void *workspace,         \
      size_t workspace_bytes, const void *z_scale, DnnTensor, const void *z, DnnTensor, const void *bias,   \
      DnnActivation, DnnTensor, void *y)                                                                    \
    X(unsigned, cudnnAddTensor, DnnHandle, const void *alpha, DnnTensor, const void *a, const void *beta,   \
      DnnTensor, void *c)                                                                                   \
    X(unsigned, cudnnActivationForward, DnnHandle, DnnActivation, const void *alpha, DnnTensor,             \
      const void *x, const void *beta, DnnTensor, void *y)                                                  \
    X(unsigned, cudnnPoolingForward, DnnHandle, DnnPooling, const void *alpha, DnnTensor, const void *x,    \
      const void *beta, DnnTensor, void *y)

#define PEER_CONSTANTS(X)                             \
    X(CUBLAS_OP_N, 0)                                 \
    X(CUDNN_DATA_FLOAT, 0)                            \
    X(CUDNN_TENSOR_NCHW, 0)                           \
    X(CUDNN_CROSS_CORRELATION, 1)                     \
    X(CUDNN_DEFAULT_MATH, 0)                          \
    X(CUDNN_FMA_MATH, 3)                              \
    X(CUDNN_CONVOLUTION_FWD_ALGO_COUNT, 8)            \
    X(CUDNN_POOLING_MAX, 0)                           \
    X(CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING, 1) \
    X(CUDNN_ACTIVATION_RELU, 1)                       \
    X(CUDNN_NOT_PROPAGATE_NAN, 0)

enum { PEER_CONSTANTS(LOADER_CONSTANT) };
