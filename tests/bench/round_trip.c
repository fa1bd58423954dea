/* Times 16-byte calls in turns: to a daemon's `relu` through libcompute, then to the echo server through bare
 * gRPC. Usage: round_trip DAEMON ECHO_SERVER ROUNDS. Each line has the two medians of a round, in seconds. */
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/compute.h"
#include "common/arena.h"
#include "common/clock.h"
#include "common/integer.h"
#include "tests/bench/echo.h"

enum { CALLS_PER_TURN = 201 };

static const float PAYLOAD[4] = {1, -2, 3, -4};

typedef struct {
    ComputeClient *client;
    ComputeRequest *request;
    grpc_channel *channel;
    grpc_completion_queue *queue;
    void *echo_method;
} Peers;

static _Noreturn void fail(const char *reason)
{
    fprintf(stderr, "round_trip: %s\n", reason);
    exit(EXIT_FAILURE);
}

static void check(ComputeError *error)
{
    if (error)
        fail(compute_error_message(error));
}

static void call_daemon(const Peers *peers)
{
    ComputeResult *result = NULL;
    check(compute_run(peers->client, peers->request, &result));
    compute_result_free(result);
}

static void call_echo(const Peers *peers)
{
    gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
    grpc_call *call = grpc_channel_create_registered_call(peers->channel, NULL, GRPC_PROPAGATE_DEFAULTS,
                                                          peers->queue, peers->echo_method, never, NULL);
    grpc_slice payload = grpc_slice_from_static_buffer(PAYLOAD, sizeof PAYLOAD), details = grpc_empty_slice();
    grpc_byte_buffer *sent = grpc_raw_byte_buffer_create(&payload, 1), *received = NULL;
    grpc_metadata_array headers = {0}, trailers = {0};
    grpc_status_code code = GRPC_STATUS_UNKNOWN;
    grpc_op batch[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = sent},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&headers}},
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&received}},
        {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&trailers, &code, &details, NULL}},
    };
    if (grpc_call_start_batch(call, batch, COUNT_OF(batch), NULL, NULL) == GRPC_CALL_OK)
        grpc_completion_queue_next(peers->queue, never, NULL);
    if (code != GRPC_STATUS_OK || !received || grpc_byte_buffer_length(received) != sizeof PAYLOAD)
        fail("the echo server did not answer");
    grpc_byte_buffer_destroy(sent);
    grpc_byte_buffer_destroy(received);
    grpc_slice_unref(details);
    grpc_metadata_array_destroy(&headers);
    grpc_metadata_array_destroy(&trailers);
    grpc_call_unref(call);
}

static double median_seconds(void (*call)(const Peers *), const Peers *peers)
{
    int64_t times[CALLS_PER_TURN];
    for (int index = 0; index < CALLS_PER_TURN; index++) {
        int64_t start = clock_now();
        call(peers);
        times[index] = clock_now() - start;
    }
    qsort(times, CALLS_PER_TURN, sizeof *times, integer_compare);
    int64_t median = times[CALLS_PER_TURN / 2];
    return (double)median / SECOND;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        fail("usage: round_trip DAEMON ECHO_SERVER ROUNDS");
    Peers peers = {.request = compute_request_new("relu")};
    check(compute_connect(&(ComputeSetting){"address", argv[1]}, 1, &peers.client));
    check(compute_request_set_input(peers.request, "x", "f32", 1, (int64_t[]){COUNT_OF(PAYLOAD)}, PAYLOAD));

    grpc_init();
    peers.channel = grpc_channel_create(argv[2], grpc_insecure_credentials_create(), NULL);
    peers.queue = grpc_completion_queue_create_for_next(NULL);
    peers.echo_method = grpc_channel_register_call(peers.channel, ECHO_METHOD, NULL, NULL);

    for (long rounds = strtol(argv[3], NULL, 10); rounds > 0; rounds--) {
        double ours = median_seconds(call_daemon, &peers);
        printf("%.9f %.9f\n", ours, median_seconds(call_echo, &peers));
    }
    return EXIT_SUCCESS;
}
