/* A load from many connections, on one thread. It sends the ModelInferRequest in a file at a steady rate,
 * whether or not it is answered; or with a rate of 0, again on each connection once it is. It prints how many
 * calls a second were answered, refused and too late, after the lead in which the queue fills.
 *
 *     flood ADDRESS REQUEST CONNECTIONS RATE DEADLINE_SECONDS LEAD_SECONDS SECONDS */
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/file.h"

#define METHOD "/inference.GRPCInferenceService/ModelInfer"

enum { ADDRESS = 1, REQUEST, CONNECTIONS, RATE, DEADLINE, LEAD, DURATION, ARGUMENT_COUNT };
enum { LARGEST_REQUEST = 64 << 20 };

typedef struct {
    grpc_completion_queue *queue;
    LIST(grpc_channel *) channels;
    grpc_slice request;
    int64_t interval, deadline; /* 0 for none */
    int64_t counts_from, ends_at;
    int answered, refused, late;
} Flood;

typedef struct {
    grpc_channel *channel;
    grpc_call *handle;
    grpc_byte_buffer *request, *response;
    grpc_metadata_array headers, trailers;
    grpc_status_code code;
    grpc_slice details;
} Call;

static _Noreturn void fail(const char *reason)
{
    fprintf(stderr, "flood: %s\n", reason);
    _Exit(EXIT_FAILURE);
}

static gpr_timespec from_now(int64_t time)
{
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(time, GPR_TIMESPAN));
}

static grpc_channel *open_connection(const Flood *flood, const char *address)
{
    grpc_arg arguments[] = {{GRPC_ARG_INTEGER, GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, {.integer = 1}},
                            {GRPC_ARG_INTEGER, GRPC_ARG_ENABLE_HTTP_PROXY, {.integer = 0}},
                            {GRPC_ARG_INTEGER, GRPC_ARG_ENABLE_RETRIES, {.integer = 0}}};
    grpc_channel *channel = grpc_channel_create(address, grpc_insecure_credentials_create(),
                                                &(grpc_channel_args){COUNT_OF(arguments), arguments});
    gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
    grpc_connectivity_state state;
    while ((state = grpc_channel_check_connectivity_state(channel, 1)) != GRPC_CHANNEL_READY) {
        if (state == GRPC_CHANNEL_TRANSIENT_FAILURE)
            fail("cannot connect");
        grpc_channel_watch_connectivity_state(channel, state, never, flood->queue, NULL);
        grpc_completion_queue_next(flood->queue, never, NULL);
    }
    return channel;
}

static void start_call(Flood *flood, grpc_channel *channel)
{
    Call *call = calloc(1, sizeof *call);
    if (!call)
        fail("out of memory");
    call->channel = channel;
    call->request = grpc_raw_byte_buffer_create(&flood->request, 1);
    call->handle = grpc_channel_create_call(
        channel, NULL, GRPC_PROPAGATE_DEFAULTS, flood->queue, grpc_slice_from_static_string(METHOD), NULL,
        flood->deadline ? from_now(flood->deadline) : gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    grpc_op batch[] = {
        {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&call->trailers, &call->code, &call->details, NULL}},
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->response}},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&call->headers}},
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->request},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
    };
    if (grpc_call_start_batch(call->handle, batch, COUNT_OF(batch), call, NULL) != GRPC_CALL_OK)
        fail("cannot start a call");
}

static int *counter_for(Flood *flood, const Call *call)
{
    switch (call->code) {
    case GRPC_STATUS_OK: return &flood->answered;
    case GRPC_STATUS_RESOURCE_EXHAUSTED: return &flood->refused;
    case GRPC_STATUS_DEADLINE_EXCEEDED: return &flood->late;
    default: fail(grpc_slice_to_c_string(call->details));
    }
}

static void end_call(Flood *flood, Call *call)
{
    *counter_for(flood, call) += clock_now() >= flood->counts_from;
    if (!flood->interval)
        start_call(flood, call->channel);
    grpc_metadata_array_destroy(&call->headers);
    grpc_metadata_array_destroy(&call->trailers);
    grpc_byte_buffer_destroy(call->request);
    grpc_byte_buffer_destroy(call->response);
    grpc_slice_unref(call->details);
    grpc_call_unref(call->handle);
    free(call);
}

static void take_answers_until(Flood *flood, int64_t time)
{
    while (clock_now() < flood->ends_at) {
        grpc_event event = grpc_completion_queue_next(flood->queue, from_now(time - clock_now()), NULL);
        if (event.type != GRPC_OP_COMPLETE)
            return;
        end_call(flood, event.tag);
    }
}

static void run(Flood *flood)
{
    int64_t next = clock_now();
    for (int sent = 0; clock_now() < flood->ends_at; sent++) {
        start_call(flood, flood->channels.items[sent % flood->channels.count]);
        if (flood->interval)
            take_answers_until(flood, next += flood->interval);
        else if (sent + 1 == flood->channels.count)
            take_answers_until(flood, flood->ends_at);
    }
}

static int64_t read_time(const char *seconds)
{
    return (int64_t)(strtod(seconds, NULL) * SECOND);
}

int main(int argc, char **argv)
{
    if (argc != ARGUMENT_COUNT)
        fail("usage: flood ADDRESS REQUEST CONNECTIONS RATE DEADLINE_SECONDS LEAD_SECONDS SECONDS");
    Arena arena = {0};
    Bytes request;
    Status unread = file_read(&arena, argv[REQUEST], LARGEST_REQUEST, &request);
    if (unread)
        fail(status_message(unread));
    grpc_init();
    double rate = strtod(argv[RATE], NULL), seconds = strtod(argv[DURATION], NULL);
    Flood flood = {
        .queue = grpc_completion_queue_create_for_next(NULL),
        .request = grpc_slice_from_static_buffer(request.data, request.size),
        .interval = rate > 0 ? (int64_t)(SECOND / rate) : 0,
        .deadline = read_time(argv[DEADLINE]),
    };
    do {
        grpc_channel *channel = open_connection(&flood, argv[ADDRESS]);
        LIST_PUSH(&arena, flood.channels, channel);
    } while (flood.channels.count < strtol(argv[CONNECTIONS], NULL, 10));
    flood.counts_from = clock_now() + read_time(argv[LEAD]);
    flood.ends_at = flood.counts_from + read_time(argv[DURATION]);
    run(&flood);
    printf("%.1f %.1f %.1f\n", flood.answered / seconds, flood.refused / seconds, flood.late / seconds);
    fflush(stdout);
    _Exit(EXIT_SUCCESS); /* which cancels the calls that are left */
}
