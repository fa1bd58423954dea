/* ResNet-50 with random weights, as one list of layers from which the model, cuDNN's calls and the right
 * answer are all made. Batch normalisation is folded into the biases, as an export leaves it. */
#pragma once

#include <stdbool.h>

#include "common/bytes.h"
#include "tests/gpu_check/array.h"

typedef enum { LAYER_IMAGE, LAYER_CONVOLUTION, LAYER_MAX_POOL, LAYER_AVERAGE } LayerKind;

/* Images and windows are square. */
typedef struct {
    LayerKind kind;
    int input, residual; /* earlier layers; a `residual` of 0 is none */
    int channels, side;  /* of its result */
    int window, stride, padding;
    bool has_relu;
    Array weights, bias;
} Layer;

/* The first is the image, and the last the classifier, as a convolution of one pixel. */
typedef LIST(Layer) Network;

#define NETWORK_INPUT "image"

/* A small one has the same kinds of layer, but few and narrow. */
Network network_resnet50(Arena *arena, bool is_small);

Array layer_shape(const Layer *layer, int batch);

/* The last layer's values for one image, by plain loops. */
const float *network_evaluate(Arena *arena, const Network *network, const float *image);

Bytes network_to_onnx(Arena *arena, const Network *network, int batch);
