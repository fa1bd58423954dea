/* A network's layers in cuDNN, in NCHW and f32. Each convolution has the algorithm that cuDNN measures to be
 * fastest, and takes its bias, residual and ReLU in the same call where cuDNN allows. */
#include <string.h>

#include "tests/gpu_check/peer.h"

/* The descriptors are small, and are left for the end of the process. */
typedef struct {
    DnnTensor result_shape, bias_shape;
    DnnFilter filter;
    DnnConvolution convolution;
    DnnPooling pooling;
    unsigned algorithm;
    bool is_fused;
    CudaAddress result, weights, bias;
} Step;

typedef struct {
    CUDNN_FUNCTIONS(LOADER_MEMBER)
    Peer *peer;
    const Network *network;
    DnnHandle handle;
    DnnActivation relu;
    Step *steps; /* one for each layer */
} Dnn;

static const float one = 1, zero = 0;

static Status check(const Dnn *dnn, unsigned result, const char *call)
{
    return result ? status_error(STATUS_INTERNAL, "%s gave %s", call, dnn->cudnnGetErrorString(result)) : OK;
}
#define DNN(call, ...) check(dnn, dnn->call(__VA_ARGS__), #call)

static Status convolve_fused(const Dnn *dnn, const Layer *layer, const Step *step)
{
    const Step *input = &dnn->steps[layer->input],
               *added = layer->residual ? &dnn->steps[layer->residual] : step;
    return DNN(cudnnConvolutionBiasActivationForward, dnn->handle, &one, input->result_shape,
               (void *)input->result, step->filter, (void *)step->weights, step->convolution, step->algorithm,
               (void *)dnn->peer->workspace, dnn->peer->workspace_bytes, layer->residual ? &one : &zero,
               added->result_shape, (void *)added->result, step->bias_shape, (void *)step->bias, dnn->relu,
               step->result_shape, (void *)step->result);
}

static Status convolve_in_parts(const Dnn *dnn, const Layer *layer, const Step *step)
{
    const Step *input = &dnn->steps[layer->input];
    DnnTensor shape = step->result_shape;
    void *result = (void *)step->result;
    TRY(DNN(cudnnConvolutionForward, dnn->handle, &one, input->result_shape, (void *)input->result,
            step->filter, (void *)step->weights, step->convolution, step->algorithm,
            (void *)dnn->peer->workspace, dnn->peer->workspace_bytes, &zero, shape, result));
    TRY(DNN(cudnnAddTensor, dnn->handle, &one, step->bias_shape, (void *)step->bias, &one, shape, result));
    if (layer->residual)
        TRY(DNN(cudnnAddTensor, dnn->handle, &one, shape, (void *)dnn->steps[layer->residual].result, &one,
                shape, result));
    return layer->has_relu ? DNN(cudnnActivationForward, dnn->handle, dnn->relu, &one, shape, result, &zero,
                                 shape, result)
                           : OK;
}

static Status enqueue(void *work)
{
    const Dnn *dnn = work;
    for (int i = 1; i < dnn->network->count; i++) {
        const Layer *layer = &dnn->network->items[i];
        const Step *step = &dnn->steps[i], *input = &dnn->steps[layer->input];
        if (layer->kind == LAYER_CONVOLUTION)
            TRY(step->is_fused ? convolve_fused(dnn, layer, step) : convolve_in_parts(dnn, layer, step));
        else
            TRY(DNN(cudnnPoolingForward, dnn->handle, step->pooling, &one, input->result_shape,
                    (void *)input->result, &zero, step->result_shape, (void *)step->result));
    }
    return OK;
}

static Status describe_tensor(const Dnn *dnn, const int64_t *shape, DnnTensor *out_tensor)
{
    TRY(DNN(cudnnCreateTensorDescriptor, out_tensor));
    return DNN(cudnnSetTensor4dDescriptor, *out_tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, (int)shape[0],
               (int)shape[1], (int)shape[2], (int)shape[3]);
}

static bool is_same_convolution(const Layer *a, const Layer *b)
{
    return a->kind == b->kind && a->side == b->side && a->stride == b->stride &&
           memcmp(a->weights.shape, b->weights.shape, sizeof a->weights.shape) == 0;
}

/* cuDNN also tries its default math, from which NVIDIA_TF32_OVERRIDE=0 has taken TF32. */
static Status choose_algorithm(const Dnn *dnn, const Layer *layer, Step *step)
{
    for (int i = 1; &dnn->steps[i] < step; i++)
        if (is_same_convolution(&dnn->network->items[i], layer)) {
            step->algorithm = dnn->steps[i].algorithm;
            return OK;
        }
    const Step *input = &dnn->steps[layer->input];
    DnnTrial trials[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
    int count = 0;
    TRY(DNN(cudnnFindConvolutionForwardAlgorithmEx, dnn->handle, input->result_shape, (void *)input->result,
            step->filter, (void *)step->weights, step->convolution, step->result_shape, (void *)step->result,
            COUNT_OF(trials), &count, trials, (void *)dnn->peer->workspace, dnn->peer->workspace_bytes));
    for (const DnnTrial *trial = trials; trial < trials + count; trial++)
        if (!trial->status && (trial->math == CUDNN_FMA_MATH || trial->math == CUDNN_DEFAULT_MATH)) {
            step->algorithm = trial->algorithm;
            return OK;
        }
    return status_error(STATUS_INTERNAL, "cuDNN has no algorithm for a convolution");
}

static Status prepare_convolution(const Dnn *dnn, const Layer *layer, Step *step)
{
    TRY(peer_put(dnn->peer, &layer->weights, &step->weights));
    TRY(peer_put(dnn->peer, &layer->bias, &step->bias));
    TRY(describe_tensor(dnn, (int64_t[]){1, layer->channels, 1, 1}, &step->bias_shape));
    TRY(DNN(cudnnCreateFilterDescriptor, &step->filter));
    TRY(DNN(cudnnSetFilter4dDescriptor, step->filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, layer->channels,
            (int)layer->weights.shape[1], layer->window, layer->window));
    TRY(DNN(cudnnCreateConvolutionDescriptor, &step->convolution));
    TRY(DNN(cudnnSetConvolution2dDescriptor, step->convolution, layer->padding, layer->padding, layer->stride,
            layer->stride, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    TRY(DNN(cudnnSetConvolutionMathType, step->convolution, CUDNN_FMA_MATH));
    TRY(choose_algorithm(dnn, layer, step));
    if (layer->has_relu) {
        Status refusal = convolve_fused(dnn, layer, step);
        step->is_fused = !refusal;
        status_free(refusal);
    }
    return OK;
}

static Status prepare_pooling(const Dnn *dnn, const Layer *layer, Step *step)
{
    unsigned mode =
        layer->kind == LAYER_MAX_POOL ? CUDNN_POOLING_MAX : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    TRY(DNN(cudnnCreatePoolingDescriptor, &step->pooling));
    return DNN(cudnnSetPooling2dDescriptor, step->pooling, mode, CUDNN_NOT_PROPAGATE_NAN, layer->window,
               layer->window, layer->padding, layer->padding, layer->stride, layer->stride);
}

static void finish(void *work)
{
    const Dnn *dnn = work;
    dnn->cudnnDestroy(dnn->handle);
}

static Status open_library(Dnn *library)
{
    const LoaderSymbol symbols[] = {CUDNN_FUNCTIONS(LOADER_SYMBOL)};
    return loader_open("libcudnn.so.9", true, symbols, COUNT_OF(symbols));
}

Status peer_cudnn(Peer *peer, const Network *network, const Array *images)
{
    Dnn *dnn = peer->work = NEW(peer->arena, Dnn);
    *dnn = (Dnn){.peer = peer, .network = network, .steps = NEW_ARRAY(peer->arena, Step, network->count)};
    TRY(open_library(dnn));
    TRY(DNN(cudnnCreate, &dnn->handle));
    peer->enqueue = enqueue;
    peer->finish = finish;
    TRY(DNN(cudnnSetStream, dnn->handle, peer->stream));
    TRY(DNN(cudnnCreateActivationDescriptor, &dnn->relu));
    TRY(DNN(cudnnSetActivationDescriptor, dnn->relu, CUDNN_ACTIVATION_RELU, CUDNN_NOT_PROPAGATE_NAN, 0));

    for (int i = 0; i < network->count; i++) {
        const Layer *layer = &network->items[i];
        Step *step = &dnn->steps[i];
        Array result = i == 0 ? *images : layer_shape(layer, (int)images->shape[0]);
        TRY(peer_put(peer, &result, &step->result));
        TRY(describe_tensor(dnn, result.shape, &step->result_shape));
        if (i > 0)
            TRY(layer->kind == LAYER_CONVOLUTION ? prepare_convolution(dnn, layer, step)
                                                 : prepare_pooling(dnn, layer, step));
        peer->answer = step->result;
        peer->answer_count = array_count(&result);
    }
    return OK;
}
