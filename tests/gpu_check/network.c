#include "tests/gpu_check/network.h"

#include <math.h>

enum { LEVELS = 4, EXPANSION = 4 };

static int add_layer(Arena *arena, Network *network, Layer layer)
{
    const Layer *input = &network->items[layer.input];
    layer.padding = layer.kind == LAYER_AVERAGE ? 0 : layer.window / 2;
    layer.side = (input->side + 2 * layer.padding - layer.window) / layer.stride + 1;
    if (layer.kind == LAYER_CONVOLUTION) {
        Array filter = {.rank = 4, .shape = {layer.channels, input->channels, layer.window, layer.window}};
        layer.weights =
            array_random(arena, filter, sqrtf(3.0f * (float)layer.channels / (float)array_count(&filter)));
        layer.bias = array_random(arena, (Array){.rank = 1, .shape = {layer.channels}}, 0.1f);
    } else {
        layer.channels = input->channels;
    }
    LIST_PUSH(arena, *network, layer);
    return network->count - 1;
}

static Layer convolution(int input, int channels, int window, int stride, bool has_relu)
{
    return (Layer){LAYER_CONVOLUTION,   input, .channels = channels, .window = window, .stride = stride,
                   .has_relu = has_relu};
}

static int add_bottleneck(Arena *arena, Network *network, int input, int width, int stride)
{
    int shortcut = input;
    if (network->items[input].channels != EXPANSION * width)
        shortcut = add_layer(arena, network, convolution(input, EXPANSION * width, 1, stride, false));
    int narrowed = add_layer(arena, network, convolution(input, width, 1, 1, true));
    int filtered = add_layer(arena, network, convolution(narrowed, width, 3, stride, true));
    Layer widening = convolution(filtered, EXPANSION * width, 1, 1, true);
    widening.residual = shortcut;
    return add_layer(arena, network, widening);
}

Network network_resnet50(Arena *arena, bool is_small)
{
    static const int full_depths[LEVELS] = {3, 4, 6, 3}, small_depths[LEVELS] = {2};
    const int *depths = is_small ? small_depths : full_depths;
    int width = is_small ? 8 : 64;
    Network network = {0};
    LIST_PUSH(arena, network, (Layer){.kind = LAYER_IMAGE, .channels = 3, .side = is_small ? 16 : 224});
    int last = add_layer(arena, &network, convolution(0, width, 7, 2, true));
    last = add_layer(arena, &network, (Layer){LAYER_MAX_POOL, last, .window = 3, .stride = 2});
    for (int level = 0; level < LEVELS; level++)
        for (int block = 0; block < depths[level]; block++)
            last = add_bottleneck(arena, &network, last, width << level, level > 0 && block == 0 ? 2 : 1);
    last = add_layer(arena, &network,
                     (Layer){LAYER_AVERAGE, last, .window = network.items[last].side, .stride = 1});
    add_layer(arena, &network, convolution(last, is_small ? 10 : 1000, 1, 1, false));
    return network;
}

Array layer_shape(const Layer *layer, int batch)
{
    return (Array){.rank = 4, .shape = {batch, layer->channels, layer->side, layer->side}};
}

/* For each pixel of the result, what one place in its window sees of one of the input's channels. */
static void sample(const Layer *layer, const float *plane, int side, int tap, float *out_seen)
{
    for (int pixel = 0; pixel < layer->side * layer->side; pixel++) {
        int y = pixel / layer->side * layer->stride + tap / layer->window - layer->padding;
        int x = pixel % layer->side * layer->stride + tap % layer->window - layer->padding;
        bool is_inside = y >= 0 && y < side && x >= 0 && x < side;
        out_seen[pixel] = is_inside ? plane[y * side + x] : layer->kind == LAYER_MAX_POOL ? -INFINITY : 0;
    }
}

static void accumulate(const Layer *layer, int channel, int tap, const float *restrict seen,
                       float *restrict result)
{
    int pixels = layer->side * layer->side, taps = layer->window * layer->window;
    if (layer->kind != LAYER_CONVOLUTION) {
        float *own = result + channel * pixels;
        for (int i = 0; i < pixels; i++)
            own[i] = layer->kind == LAYER_AVERAGE ? own[i] + seen[i] / (float)taps
                     : tap == 0                   ? seen[i]
                                                  : fmaxf(own[i], seen[i]);
        return;
    }
    for (int output = 0; output < layer->channels; output++) {
        float weight = layer->weights.values[(output * layer->weights.shape[1] + channel) * taps + tap];
        for (int i = 0; i < pixels; i++)
            result[output * pixels + i] += weight * seen[i];
    }
}

static float *evaluate_layer(Arena *arena, const Network *network, const Layer *layer, const float **results)
{
    const Layer *input = &network->items[layer->input];
    int pixels = layer->side * layer->side;
    float *result = NEW_ARRAY(arena, float, layer->channels *pixels), *seen = NEW_ARRAY(arena, float, pixels);
    for (int channel = 0; channel < input->channels; channel++)
        for (int tap = 0; tap < layer->window * layer->window; tap++) {
            sample(layer, results[layer->input] + channel * input->side * input->side, input->side, tap,
                   seen);
            accumulate(layer, channel, tap, seen, result);
        }
    for (int i = 0; layer->kind == LAYER_CONVOLUTION && i < layer->channels * pixels; i++) {
        result[i] += layer->bias.values[i / pixels] + (layer->residual ? results[layer->residual][i] : 0);
        if (layer->has_relu && result[i] < 0)
            result[i] = 0;
    }
    return result;
}

const float *network_evaluate(Arena *arena, const Network *network, const float *image)
{
    const float **results = NEW_ARRAY(arena, const float *, network->count);
    results[0] = image;
    for (int i = 1; i < network->count; i++)
        results[i] = evaluate_layer(arena, network, &network->items[i], results);
    return results[network->count - 1];
}
