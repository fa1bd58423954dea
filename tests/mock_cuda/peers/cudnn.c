/* The part of cuDNN that `make gpu-check` times: f32, NCHW, and square windows. */
#include <math.h>

#include "tests/mock_cuda/mock.h"

enum { SUCCESS = 0, BAD_PARAM = 2000, NOT_SUPPORTED = 3000, EXECUTION_FAILED = 5000 };
enum { CROSS_CORRELATION = 1, FMA_MATH = 3, POOLING_MAX = 0, ACTIVATION_RELU = 1, ALGORITHM = 1 };

/* One record serves for the handle and for every kind of descriptor. */
typedef struct {
    CUstream stream;
    int n, c, h, w;
    int window, padding, stride, mode, math;
} Record;

typedef enum { CONVOLVE, POOL, ADD, RECTIFY } Operation;

/* y = alpha operation(x) + beta y */
typedef struct {
    Operation operation;
    Record in, out, how;
    const void *x, *weights, *y;
    float alpha, beta;
} Job;

typedef struct {
    int algorithm, status;
    float milliseconds;
    size_t workspace_bytes;
    int determinism, math, reserved[3];
} Trial;

#define CHECK(condition) \
    TRY((condition) ? SUCCESS : mock_complain(BAD_PARAM, "%s: not so that %s", __func__, #condition))

#define CREATOR(name)                                \
    EXPORT int name(Record **out_record)             \
    {                                                \
        *out_record = mock_allocate(sizeof(Record)); \
        return SUCCESS;                              \
    }
CREATOR(cudnnCreate)
CREATOR(cudnnCreateTensorDescriptor)
CREATOR(cudnnCreateFilterDescriptor)
CREATOR(cudnnCreateConvolutionDescriptor)
CREATOR(cudnnCreatePoolingDescriptor)
CREATOR(cudnnCreateActivationDescriptor)

EXPORT int cudnnDestroy(Record *handle)
{
    free(handle);
    return SUCCESS;
}

EXPORT const char *cudnnGetErrorString(int status)
{
    return status == BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM" : "another status";
}

EXPORT int cudnnSetStream(Record *handle, CUstream stream)
{
    handle->stream = stream;
    return SUCCESS;
}

EXPORT int cudnnSetTensor4dDescriptor(Record *tensor, int format, int type, int n, int c, int h, int w)
{
    CHECK(format == 0 && type == 0 && n > 0 && c > 0 && h > 0 && w == h);
    *tensor = (Record){.n = n, .c = c, .h = h, .w = w};
    return SUCCESS;
}

EXPORT int cudnnSetFilter4dDescriptor(Record *filter, int type, int format, int k, int c, int h, int w)
{
    return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}

EXPORT int cudnnSetConvolution2dDescriptor(Record *convolution, int pad_h, int pad_w, int stride_h,
                                           int stride_w, int dilation_h, int dilation_w, int mode, int type)
{
    CHECK(pad_h == pad_w && stride_h == stride_w && stride_h > 0 && dilation_h == 1 && dilation_w == 1);
    CHECK(mode == CROSS_CORRELATION && type == 0);
    *convolution = (Record){.padding = pad_h, .stride = stride_h};
    return SUCCESS;
}

EXPORT int cudnnSetConvolutionMathType(Record *convolution, int math)
{
    convolution->math = math;
    return SUCCESS;
}

EXPORT int cudnnSetPooling2dDescriptor(Record *pooling, int mode, int nan, int window_h, int window_w,
                                       int pad_h, int pad_w, int stride_h, int stride_w)
{
    CHECK(mode <= 1 && nan <= 1 && window_h == window_w && pad_h == pad_w && stride_h == stride_w &&
          stride_h > 0);
    *pooling = (Record){.mode = mode, .window = window_h, .padding = pad_h, .stride = stride_h};
    return SUCCESS;
}

EXPORT int cudnnSetActivationDescriptor(Record *activation, int mode, int nan, double ceiling)
{
    CHECK(nan <= 1 && ceiling >= 0);
    activation->mode = mode;
    return SUCCESS;
}

static float *resolve(const void *address, int64_t count)
{
    return mock_resolve((uintptr_t)address, count * sizeof(float));
}

static int64_t count_of(Record shape)
{
    return (int64_t)shape.n * shape.c * shape.h * shape.w;
}

/* With `weights` a weighted sum over one pixel's window in one plane, and without them a pooling. */
static float over_window(const Job *job, const float *plane, const float *weights, int pixel)
{
    int window = job->how.window, side = job->in.w;
    bool is_max = !weights && job->how.mode == POOLING_MAX;
    float total = is_max ? -INFINITY : 0;
    for (int tap = 0; tap < window * window; tap++) {
        int y = pixel / job->out.w * job->how.stride + tap / window - job->how.padding;
        int x = pixel % job->out.w * job->how.stride + tap % window - job->how.padding;
        if (y < 0 || y >= side || x < 0 || x >= side)
            continue;
        float value = plane[y * side + x];
        total = is_max ? fmaxf(total, value)
                       : total + value * (weights ? weights[tap] : 1.0f / (float)(window * window));
    }
    return total;
}

static float operate(const Job *job, const float *x, const float *weights, int64_t at)
{
    int64_t pixels = job->out.h * job->out.w, plane = job->in.h * job->in.w,
            taps = job->how.window * job->how.window;
    int64_t channel = at / pixels % job->out.c, image = at / pixels / job->out.c;
    if (job->operation == ADD)
        return x[count_of(job->in) == count_of(job->out) ? at : channel];
    if (job->operation == RECTIFY)
        return fmaxf(x[at], 0);
    if (job->operation == POOL)
        return over_window(job, x + at / pixels * plane, NULL, (int)(at % pixels));
    float sum = 0;
    for (int64_t i = 0; i < job->in.c; i++)
        sum += over_window(job, x + (image * job->in.c + i) * plane,
                           weights + (channel * job->in.c + i) * taps, (int)(at % pixels));
    return sum;
}

static CUresult run(void *data)
{
    const Job *job = data;
    const float *x = resolve(job->x, count_of(job->in));
    const float *weights = resolve(job->weights, job->out.c * job->in.c * job->how.window * job->how.window);
    float *y = resolve(job->y, count_of(job->out));
    if (!x || !y || (job->operation == CONVOLVE && !weights))
        return mock_complain(CUDA_ERROR_ILLEGAL_ADDRESS, "cuDNN: a tensor is not all in device memory");
    for (int64_t at = 0; at < count_of(job->out); at++)
        y[at] = job->alpha * operate(job, x, weights, at) + (job->beta ? job->beta * y[at] : 0);
    return CUDA_SUCCESS;
}

static int enqueue(const Record *handle, Job job)
{
    if (job.how.window)
        CHECK(job.in.n == job.out.n &&
              job.out.h == (job.in.h + 2 * job.how.padding - job.how.window) / job.how.stride + 1);
    return mock_enter("cuDNN", NULL) || mock_enqueue(handle->stream, run, &job, sizeof job) ? EXECUTION_FAILED
                                                                                            : SUCCESS;
}

EXPORT int cudnnConvolutionForward(Record *handle, const float *alpha, Record *in, const void *x,
                                   Record *filter, const void *weights, Record *convolution, int algorithm,
                                   void *workspace, size_t workspace_bytes, const float *beta, Record *out,
                                   void *y)
{
    CHECK(filter->c == in->c && filter->n == out->c && algorithm == ALGORITHM &&
          convolution->math == FMA_MATH);
    CHECK(mock_resolve((uintptr_t)workspace, workspace_bytes));
    Record how = *convolution;
    how.window = filter->h;
    return enqueue(handle, (Job){CONVOLVE, *in, *out, how, x, weights, y, *alpha, *beta});
}

/* The first that it lists has failed. */
EXPORT int cudnnFindConvolutionForwardAlgorithmEx(Record *handle, Record *in, const void *x, Record *filter,
                                                  const void *weights, Record *convolution, Record *out,
                                                  void *y, int room, int *out_count, Trial *trials,
                                                  void *workspace, size_t workspace_bytes)
{
    CHECK(room >= 2);
    trials[0] = (Trial){.status = NOT_SUPPORTED, .math = convolution->math};
    trials[1] = (Trial){.algorithm = ALGORITHM, .math = convolution->math};
    *out_count = 2;
    return cudnnConvolutionForward(handle, &(float){1}, in, x, filter, weights, convolution, ALGORITHM,
                                   workspace, workspace_bytes, &(float){0}, out, y);
}

EXPORT int cudnnAddTensor(Record *handle, const float *alpha, Record *in, const void *x, const float *beta,
                          Record *out, void *y)
{
    CHECK(in->c == out->c && (count_of(*in) == in->c || count_of(*in) == count_of(*out)));
    return enqueue(handle, (Job){ADD, *in, *out, {0}, x, NULL, y, *alpha, *beta});
}

EXPORT int cudnnActivationForward(Record *handle, Record *activation, const float *alpha, Record *in,
                                  const void *x, const float *beta, Record *out, void *y)
{
    CHECK(activation->mode == ACTIVATION_RELU && count_of(*in) == count_of(*out));
    return enqueue(handle, (Job){RECTIFY, *in, *out, {0}, x, NULL, y, *alpha, *beta});
}

EXPORT int cudnnPoolingForward(Record *handle, Record *pooling, const float *alpha, Record *in, const void *x,
                               const float *beta, Record *out, void *y)
{
    CHECK(in->c == out->c);
    return enqueue(handle, (Job){POOL, *in, *out, *pooling, x, NULL, y, *alpha, *beta});
}

/* It refuses a stride, so that a caller's other way is tested too. */
EXPORT int cudnnConvolutionBiasActivationForward(Record *handle, const float *alpha, Record *in,
                                                 const void *x, Record *filter, const void *weights,
                                                 Record *convolution, int algorithm, void *workspace,
                                                 size_t workspace_bytes, const float *z_scale,
                                                 Record *z_shape, const void *z, Record *bias_shape,
                                                 const void *bias, Record *activation, Record *out, void *y)
{
    const float one = 1, zero = 0;
    if (convolution->stride > 1)
        return NOT_SUPPORTED;
    TRY(cudnnConvolutionForward(handle, alpha, in, x, filter, weights, convolution, algorithm, workspace,
                                workspace_bytes, &zero, out, y));
    TRY(cudnnAddTensor(handle, z_scale, z_shape, z, &one, out, y));
    TRY(cudnnAddTensor(handle, &one, bias_shape, bias, &one, out, y));
    return cudnnActivationForward(handle, activation, &one, out, y, &zero, out, y);
}
