/* A load that costs little itself. Each of several threads calls a function of one f32 input, and pauses
 * between calls. It prints how many seconds each call took, but for each thread's first, which met an empty
 * queue.
 *
 *     load ADDRESS TOKEN FUNCTION THREADS SECONDS PAUSE_SECONDS INPUT SIZE... */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/compute.h"
#include "common/arena.h"
#include "common/clock.h"
#include "common/tensor.h"

enum { ADDRESS = 1, TOKEN, FUNCTION, THREADS, DURATION, PAUSE, INPUT, FIRST_SIZE };

typedef struct {
    ComputeClient *client;
    ComputeRequest *request;
    int64_t ends_at;
    useconds_t pause;
} Load;

static _Noreturn void fail(const char *reason)
{
    fprintf(stderr, "load: %s\n", reason);
    exit(EXIT_FAILURE);
}

static void check(ComputeError *error)
{
    if (error)
        fail(compute_error_message(error));
}

static double time_call(const Load *load)
{
    int64_t start = clock_now();
    ComputeResult *result = NULL;
    check(compute_run(load->client, load->request, &result));
    compute_result_free(result);
    return (double)(clock_now() - start) / SECOND;
}

static void *keep_calling(void *context)
{
    const Load *load = context;
    time_call(load);
    do {
        usleep(load->pause);
        printf("%.9f\n", time_call(load));
    } while (clock_now() < load->ends_at);
    return NULL;
}

static void set_input(Arena *arena, ComputeRequest *request, const char *name, char **sizes, int rank)
{
    Tensor input = {.type = DTYPE_F32, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        input.shape[axis] = strtoll(sizes[axis], NULL, 10);
    float *data = NEW_ARRAY(arena, float, tensor_count(&input));
    for (int64_t i = 0; i < tensor_count(&input); i++)
        data[i] = (float)(i % 7 - 3) / 3;
    check(compute_request_set_input(request, name, "f32", rank, input.shape, data));
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_SIZE || argc > FIRST_SIZE + MAX_RANK)
        fail("usage: load ADDRESS TOKEN FUNCTION THREADS SECONDS PAUSE_SECONDS INPUT SIZE...");
    Arena arena = {0};
    Load load = {
        .request = compute_request_new(argv[FUNCTION]),
        .ends_at = clock_now() + (int64_t)(strtod(argv[DURATION], NULL) * SECOND),
        .pause = (useconds_t)(strtod(argv[PAUSE], NULL) * 1e6),
    };
    check(compute_connect((ComputeSetting[]){{"address", argv[ADDRESS]}, {"token", argv[TOKEN]}}, 2,
                          &load.client));
    set_input(&arena, load.request, argv[INPUT], &argv[FIRST_SIZE], argc - FIRST_SIZE);

    long count = strtol(argv[THREADS], NULL, 10);
    pthread_t *threads = NEW_ARRAY(&arena, pthread_t, count);
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, keep_calling, &load) != 0)
            fail("cannot start a thread");
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    compute_request_free(load.request);
    compute_disconnect(load.client);
    arena_free(&arena);
    return EXIT_SUCCESS;
}
