#include "tests/gpu_check/contest.h"

#include <string.h>

#define EXPECT(expected, ...) LIST_PUSH(contest->arena, (expected).values, (KnownValue){__VA_ARGS__})

enum { SAMPLES_IN_ROW = 16, DISTINCT_IMAGES = 2 };

/* Several times the largest card's cache. */
static Array random_rows(const Contest *contest)
{
    int64_t side = contest->is_small ? 96 : 8192;
    return array_random(contest->arena, (Array){.rank = 2, .shape = {side, side}}, 1);
}

/* A copy's bandwidth counts what it reads and what it writes. */
static void race_a_copy(Contest *contest, const char *name, const Array *rows, int input_count)
{
    contest->title = arena_format(contest->arena, "%s %lld x %lld", name, (long long)rows->shape[0],
                                  (long long)rows->shape[1]);
    contest->peer_name = "copy";
    contest->unit = "GB/s";
    contest->work = (double)(input_count * array_bytes(rows));
    contest->peer_work = (double)(2 * array_bytes(rows));
    contest->goal = 0.8;
    contest->expected.tolerance = 2e-5;
    for (int64_t place = 0; place < array_count(rows); place += rows->shape[1] + 1)
        EXPECT(contest->peer_expected, place, rows->values[place]);
    if (!contest->no_peer)
        contest->no_peer = peer_copy(&contest->peer, rows);
}

Status contest_row_sum(Contest *contest, Server *server)
{
    Array a = random_rows(contest);
    for (int64_t row = 0, length = a.shape[1]; row < a.shape[0]; row++) {
        double sum = 0;
        for (int64_t at = row * length; at < (row + 1) * length; at++)
            sum += a.values[at];
        EXPECT(contest->expected, row, sum);
    }
    race_a_copy(contest, "row_sum", &a, 1);
    contest->call = call_new(server, "row_sum");
    return call_set_input(&contest->call, "a", &a);
}

Status contest_mse(Contest *contest, Server *server)
{
    Array a = random_rows(contest), b = random_rows(contest);
    for (int64_t row = 0, length = a.shape[1]; row < a.shape[0]; row++) {
        double sum = 0;
        for (int64_t at = row * length; at < (row + 1) * length; at++)
            sum += (double)(a.values[at] - b.values[at]) * (a.values[at] - b.values[at]);
        EXPECT(contest->expected, row, sum / (double)length);
    }
    race_a_copy(contest, "mse", &a, 2);
    contest->call = call_new(server, "mse");
    TRY(call_set_input(&contest->call, "a", &a));
    return call_set_input(&contest->call, "b", &b);
}

/* The sample has places in every row and every column. TF32 would miss the tolerance. */
static Status set_up_matmul(Contest *contest, Server *server, const char *name)
{
    int64_t side = contest->is_small ? 96 : 4096;
    Array shape = {.rank = 2, .shape = {side, side}};
    Array a = array_random(contest->arena, shape, 1), b = array_random(contest->arena, shape, 1);
    double *factors = NEW_ARRAY(contest->arena, double, side);
    for (int64_t column = 0; column < side; column++) {
        for (int64_t k = 0; k < side; k++)
            factors[k] = b.values[k * side + column];
        for (int64_t sample = 0; sample < SAMPLES_IN_ROW; sample++) {
            int64_t row = (column + 257 * sample) % side;
            double sum = 0;
            for (int64_t k = 0; k < side; k++)
                sum += a.values[row * side + k] * factors[k];
            EXPECT(contest->expected, row * side + column, sum);
        }
    }
    contest->expected.tolerance = 2e-5;
    contest->peer_expected = contest->expected;
    contest->title = arena_format(contest->arena, "matmul %lld, %s", (long long)side, name);
    contest->peer_name = "cuBLAS";
    contest->unit = "GFLOP/s";
    contest->work = contest->peer_work = (double)(2 * side * side * side);
    if (!contest->no_peer)
        contest->no_peer = peer_cublas(&contest->peer, &a, &b);
    contest->call = call_new(server, "matmul");
    TRY(call_set_input(&contest->call, "a", &a));
    return call_set_input(&contest->call, "b", &b);
}

Status contest_generated_matmul(Contest *contest, Server *server)
{
    contest->goal = 0.7;
    return set_up_matmul(contest, server, "generated");
}

Status contest_matmul(Contest *contest, Server *server)
{
    return set_up_matmul(contest, server, "as served");
}

/* The plain loops take seconds for an image, so a batch repeats a few. */
static Array make_images(Contest *contest, const Network *network, int batch)
{
    Array images = array_random(contest->arena, layer_shape(&network->items[0], batch), 1);
    int64_t size = array_count(&images) / batch, classes = network->items[network->count - 1].channels;
    const float *scores[DISTINCT_IMAGES];
    for (int i = 0; i < batch; i++) {
        float *image = images.values + i * size;
        if (i < DISTINCT_IMAGES)
            scores[i] = network_evaluate(contest->arena, network, image);
        else
            memcpy(image, image - DISTINCT_IMAGES * size, size * sizeof *image);
        for (int64_t label = 0; label < classes; label++)
            EXPECT(contest->expected, i * classes + label, scores[i % DISTINCT_IMAGES][label]);
    }
    return images;
}

static Status set_up_resnet(Contest *contest, Server *server, int batch)
{
    Arena *arena = contest->arena;
    Network *network = NEW(arena, Network);
    *network = network_resnet50(arena, contest->is_small);
    Array images = make_images(contest, network, batch);
    contest->expected.tolerance = 2e-4;
    contest->peer_expected = contest->expected;
    contest->title =
        arena_format(arena, "%s, batch %d", contest->is_small ? "small ResNet" : "ResNet-50", batch);
    contest->peer_name = "cuDNN";
    contest->unit = "GFLOP/s";
    FOR_EACH (layer, *network)
        if (layer->kind == LAYER_CONVOLUTION)
            contest->work += 2.0 * batch * layer->side * layer->side * (double)array_count(&layer->weights);
    contest->peer_work = contest->work;
    contest->goal = 1 / 1.5;
    if (!contest->no_peer)
        contest->no_peer = peer_cudnn(&contest->peer, network, &images);

    const char *name = arena_format(arena, "resnet_%d", batch);
    contest->call = call_new(server, name);
    TRY(server_load(server, arena_format(arena, "%s.onnx", name), network_to_onnx(arena, network, batch)));
    return call_set_input(&contest->call, NETWORK_INPUT, &images);
}

Status contest_resnet_alone(Contest *contest, Server *server)
{
    return set_up_resnet(contest, server, 1);
}

Status contest_resnet_batch(Contest *contest, Server *server)
{
    return set_up_resnet(contest, server, contest->is_small ? 3 : 32);
}
