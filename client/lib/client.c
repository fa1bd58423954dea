#include "client/lib/client.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "client/lib/credentials.h"
#include "client/lib/error.h"
#include "common/clock.h"
#include "common/spares.h"
#include "proto/message.h"

#define TOO_SOON_FOR_A_RESTART MILLISECOND
#define GRPC_TOO_LARGE "Received message larger than max" /* gRPC refuses it before the daemon sees it */

struct ComputeClient {
    Arena arena; /* holds the client itself */
    Settings settings;
    Endpoint endpoint;
    Headers headers;
    grpc_channel *channel;
    void *methods[METHOD_COUNT]; /* registered once, which saves each call some work */
    Leases *leases;
    grpc_completion_queue *_Atomic idle_queue; /* from an earlier call, or NULL */
    _Atomic int64_t answered_at;
};

static const char *const METHOD_PATHS[] = {
#define X(id, service, name) "/" service "/" name,
    METHODS(X)
#undef X
};

/* Consumes `credentials`. */
static grpc_channel *open_channel(const char *uri, grpc_channel_credentials *credentials)
{
#define INTEGER_ARGUMENT(name, number) {.type = GRPC_ARG_INTEGER, .key = (name), .value.integer = (number)}
    grpc_arg arguments[] = {
        INTEGER_ARGUMENT(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),
        INTEGER_ARGUMENT(GRPC_ARG_MINIMAL_STACK, 1),
        INTEGER_ARGUMENT(GRPC_ARG_ENABLE_CHANNELZ, 0),
        INTEGER_ARGUMENT(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
        /* A new client must not inherit another's wait before redialling. */
        INTEGER_ARGUMENT(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
        INTEGER_ARGUMENT(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100),
        INTEGER_ARGUMENT(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000),
    };
#undef INTEGER_ARGUMENT
    grpc_channel *channel =
        grpc_channel_create(uri, credentials, &(grpc_channel_args){COUNT_OF(arguments), arguments});
    grpc_channel_credentials_release(credentials);
    return channel;
}

static Status configure(Arena *arena, ComputeClient *client, const ComputeSetting *settings,
                        size_t setting_count, grpc_channel_credentials **out_credentials)
{
    TRY(settings_resolve(arena, settings, setting_count, &client->settings));
    TRY(address_parse(arena, compute_client_address(client), &client->endpoint));
    TRY(credentials_make_headers(arena, &client->settings, client->endpoint.route, &client->headers));
    return credentials_for_channel(&client->settings, client->endpoint.route, out_credentials);
}

ComputeError *compute_connect(const ComputeSetting *settings, size_t setting_count,
                              ComputeClient **out_client)
{
    Arena arena = {0};
    ComputeClient *client = NEW(&arena, ComputeClient);
    grpc_channel_credentials *credentials = NULL;
    grpc_init();
    Status status = configure(&arena, client, settings, setting_count, &credentials);
    if (status) {
        grpc_shutdown();
        arena_free(&arena);
        *out_client = NULL;
        return error_from_status(status);
    }
    client->leases = leases_open(&arena, client);
    client->arena = arena;
    client->channel = open_channel(client->endpoint.uri, credentials);
    for (int method = 0; method < METHOD_COUNT; method++)
        client->methods[method] =
            grpc_channel_register_call(client->channel, METHOD_PATHS[method], NULL, NULL);
    *out_client = client;
    return NULL;
}

const char *compute_client_address(const ComputeClient *client)
{
    return client->settings.values[SETTING_ADDRESS];
}

Leases *client_leases(const ComputeClient *client)
{
    return client->leases;
}

static void replace_idle_queue(ComputeClient *client, grpc_completion_queue *queue)
{
    grpc_completion_queue *earlier = atomic_exchange(&client->idle_queue, queue);
    if (earlier)
        grpc_completion_queue_destroy(earlier);
}

static grpc_completion_queue *take_queue(ComputeClient *client)
{
    grpc_completion_queue *queue = atomic_exchange(&client->idle_queue, NULL);
    return queue ? queue : grpc_completion_queue_create_for_pluck(NULL);
}

void compute_disconnect(ComputeClient *client)
{
    if (!client)
        return;
    leases_close(client->leases);
    grpc_channel_destroy(client->channel);
    replace_idle_queue(client, NULL);
    grpc_shutdown();
    spares_trim();
    Arena arena = client->arena;
    arena_free(&arena);
}

/* One call in flight. It has a queue of its own, so that threads can share a client. */
typedef struct {
    grpc_call *call;
    grpc_completion_queue *queue;
    grpc_op batch[6];
    size_t batch_size;
    grpc_byte_buffer *sent, *received;
    grpc_metadata_array headers, trailers;
    grpc_status_code code;
    grpc_slice details;
} Exchange;

static grpc_op *add_operation(Exchange *exchange, grpc_op_type type)
{
    grpc_op *operation = &exchange->batch[exchange->batch_size++];
    *operation = (grpc_op){.op = type};
    return operation;
}

static Status add_message(Exchange *exchange, const ProtobufCMessage *message)
{
    TRY(rpc_message_pack(message, "request", &exchange->sent));
    add_operation(exchange, GRPC_OP_SEND_MESSAGE)->data.send_message.send_message = exchange->sent;
    return OK;
}

/* The batch points at the headers until it has run. */
static void add_opening(Exchange *exchange, Headers *headers)
{
    grpc_op *opening = add_operation(exchange, GRPC_OP_SEND_INITIAL_METADATA);
    opening->data.send_initial_metadata.metadata = headers->items;
    opening->data.send_initial_metadata.count = headers->count;
}

static void add_headers(Exchange *exchange)
{
    add_operation(exchange, GRPC_OP_RECV_INITIAL_METADATA)->data.recv_initial_metadata.recv_initial_metadata =
        &exchange->headers;
}

static void add_turn_to_reading(Exchange *exchange)
{
    add_operation(exchange, GRPC_OP_SEND_CLOSE_FROM_CLIENT);
    add_headers(exchange);
}

static void add_response(Exchange *exchange)
{
    add_operation(exchange, GRPC_OP_RECV_MESSAGE)->data.recv_message.recv_message = &exchange->received;
}

static void add_status(Exchange *exchange)
{
    grpc_op *status = add_operation(exchange, GRPC_OP_RECV_STATUS_ON_CLIENT);
    status->data.recv_status_on_client.trailing_metadata = &exchange->trailers;
    status->data.recv_status_on_client.status = &exchange->code;
    status->data.recv_status_on_client.status_details = &exchange->details;
}

/* False if the call has ended, which its status then explains. */
static bool run_batch(Exchange *exchange)
{
    bool done =
        grpc_call_start_batch(exchange->call, exchange->batch, exchange->batch_size, exchange, NULL) ==
            GRPC_CALL_OK &&
        grpc_completion_queue_pluck(exchange->queue, exchange, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL)
            .success;
    grpc_byte_buffer_destroy(exchange->sent);
    exchange->sent = NULL;
    exchange->batch_size = 0;
    return done;
}

static Status send_more(Exchange *exchange, MoreRequests more)
{
    while (run_batch(exchange)) {
        const ProtobufCMessage *request = NULL;
        TRY(more.next(more.context, &request));
        if (!request)
            break;
        TRY(add_message(exchange, request));
    }
    return OK;
}

static Status send_requests(Exchange *exchange, const Rpc *rpc, MoreRequests more)
{
    size_t stride = ((const ProtobufCMessage *)rpc->requests)->descriptor->sizeof_message;
    for (size_t index = 0; index < rpc->request_count; index++) {
        TRY(add_message(exchange, (const ProtobufCMessage *)((const char *)rpc->requests + index * stride)));
        if (index + 1 < rpc->request_count && !run_batch(exchange))
            break;
    }
    return more.next ? send_more(exchange, more) : OK;
}

/* The last request shares a batch with the ending, so a unary call is one write and one wait. */
static Status run_exchange(Exchange *exchange, Headers *headers, const Rpc *rpc, MoreRequests more)
{
    add_opening(exchange, headers);
    Status failure = send_requests(exchange, rpc, more);
    if (failure)
        grpc_call_cancel(exchange->call, NULL);
    add_turn_to_reading(exchange);
    add_response(exchange);
    add_status(exchange);
    run_batch(exchange);
    return failure;
}

static Bytes find_trailer(const Exchange *exchange, const char *name)
{
    for (size_t index = 0; index < exchange->trailers.count; index++) {
        const grpc_metadata *trailer = &exchange->trailers.metadata[index];
        if (grpc_slice_str_cmp(trailer->key, name) == 0)
            return (Bytes){GRPC_SLICE_START_PTR(trailer->value), GRPC_SLICE_LENGTH(trailer->value)};
    }
    return (Bytes){0};
}

static Status exchange_failure(ComputeClient *client, const Exchange *exchange)
{
    Status status =
        status_error((StatusCode)exchange->code, "%.*s", (int)GRPC_SLICE_LENGTH(exchange->details),
                     GRPC_SLICE_START_PTR(exchange->details));
    Bytes id = find_trailer(exchange, "x-request-id");
    if (id.size)
        status_set_request_id(status, (const char *)id.data, id.size);
    if (exchange->code == GRPC_STATUS_RESOURCE_EXHAUSTED &&
        strstr(status_message(status), GRPC_TOO_LARGE) == status_message(status))
        return status_context(status, "the request is over the daemon's limits.max_request");
    bool connected = grpc_channel_check_connectivity_state(client->channel, false) == GRPC_CHANNEL_READY;
    if (exchange->code != GRPC_STATUS_UNAVAILABLE || connected)
        return status;
    if (client->endpoint.route == ROUTE_TLS)
        return status_context(
            status,
            "no daemon answers at %s over TLS; check that it listens there, and that `ca` signed its "
            "certificate for that name",
            compute_client_address(client));
    return status_context(status, "no daemon answers at %s; start computed, or give another address",
                          compute_client_address(client));
}

static size_t aligned_size(RpcSpan span)
{
    return (span.size + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
}

static Status copy_raw(Arena *arena, RpcSpans spans, RawField *raw)
{
    size_t total = 0;
    FOR_EACH (span, spans)
        total += aligned_size(*span);
    char *place = raw->block = spare_take(total);
    if (!place)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "there is no memory for a reply of %zu bytes", total);
    FOR_EACH (span, spans) {
        rpc_span_copy(*span, place);
        LIST_PUSH(arena, raw->items, (Bytes){span->size ? place : NULL, span->size});
        place += aligned_size(*span);
    }
    return OK;
}

static Status unpack_response(const Rpc *rpc, const grpc_byte_buffer *received, RawField *raw, Arena *arena,
                              void **out_response)
{
    RpcMessage message = {0};
    if (received) {
        const grpc_slice_buffer *slices = &received->data.raw.slice_buffer;
        RpcSpan bytes = {.slice = slices->slices, .size = slices->length};
        RpcMessageType type = {rpc->response_type, raw ? raw->number : 0};
        status_free(rpc_message_unpack(arena, bytes, type, RPC_TRUSTED, &message));
    }
    *out_response = (void *)message.fields;
    if (!message.fields)
        return status_error(STATUS_INTERNAL, "the reply is not a %s", rpc->response_type->name);
    return raw ? copy_raw(arena, message.raw, raw) : OK;
}

static void exchange_free(ComputeClient *client, Exchange *exchange)
{
    grpc_byte_buffer_destroy(exchange->received);
    grpc_slice_unref(exchange->details);
    grpc_metadata_array_destroy(&exchange->headers);
    grpc_metadata_array_destroy(&exchange->trailers);
    grpc_call_unref(exchange->call);
    replace_idle_queue(client, exchange->queue);
}

/* gRPC reads its sockets only while someone waits on a queue. Without this glance, the first call after a
 * daemon's restart would be written to the old connection, and fail. */
static void notice_closed_connection(ComputeClient *client, Exchange *exchange)
{
    if (clock_now() - atomic_load(&client->answered_at) > TOO_SOON_FOR_A_RESTART)
        grpc_completion_queue_pluck(exchange->queue, exchange, gpr_inf_past(GPR_CLOCK_MONOTONIC), NULL);
}

static void exchange_start(ComputeClient *client, const Rpc *rpc, int64_t time_limit, Exchange *exchange)
{
    gpr_timespec deadline =
        time_limit ? gpr_time_from_nanos(time_limit, GPR_TIMESPAN) : gpr_inf_future(GPR_CLOCK_MONOTONIC);
    *exchange = (Exchange){.queue = take_queue(client), .code = GRPC_STATUS_INTERNAL};
    notice_closed_connection(client, exchange);
    exchange->call =
        grpc_channel_create_registered_call(client->channel, NULL, GRPC_PROPAGATE_DEFAULTS, exchange->queue,
                                            client->methods[rpc->method], deadline, NULL);
}

static Status call(ComputeClient *client, const Rpc *rpc, MoreRequests more, int64_t time_limit,
                   RawField *raw, Arena *arena, void **out_response)
{
    Exchange exchange;
    exchange_start(client, rpc, time_limit, &exchange);
    Status status = run_exchange(&exchange, &client->headers, rpc, more);
    if (!status)
        status = exchange.code == GRPC_STATUS_OK
                     ? unpack_response(rpc, exchange.received, raw, arena, out_response)
                     : exchange_failure(client, &exchange);
    atomic_store(&client->answered_at, status ? 0 : clock_now());
    exchange_free(client, &exchange);
    return status;
}

Status client_call(ComputeClient *client, const Rpc *rpc, Arena *arena, void **out_response)
{
    return call(client, rpc, (MoreRequests){0}, 0, NULL, arena, out_response);
}

Status client_call_raw(ComputeClient *client, const Rpc *rpc, RawField *raw, Arena *arena,
                       void **out_response)
{
    return call(client, rpc, (MoreRequests){0}, 0, raw, arena, out_response);
}

Status client_call_within(ComputeClient *client, const Rpc *rpc, int64_t time_limit, Arena *arena,
                          void **out_response)
{
    return call(client, rpc, (MoreRequests){0}, time_limit, NULL, arena, out_response);
}

Status client_stream(ComputeClient *client, const Rpc *rpc, MoreRequests more, Arena *arena,
                     void **out_response)
{
    return call(client, rpc, more, 0, NULL, arena, out_response);
}

static Status read_responses(Exchange *exchange, const Rpc *rpc, ResponseReader reader)
{
    for (add_response(exchange); run_batch(exchange) && exchange->received; add_response(exchange)) {
        Arena arena = {0};
        void *response = NULL;
        Status failure = unpack_response(rpc, exchange->received, NULL, &arena, &response);
        grpc_byte_buffer_destroy(exchange->received);
        exchange->received = NULL;
        if (!failure)
            failure = reader.take(reader.context, &arena, response);
        arena_free(&arena);
        TRY(failure);
    }
    return OK;
}

Status client_read_stream(ComputeClient *client, const Rpc *rpc, ResponseReader reader)
{
    Exchange exchange;
    exchange_start(client, rpc, 0, &exchange);
    add_opening(&exchange, &client->headers);
    Status status = add_message(&exchange, rpc->requests);
    if (!status) {
        add_turn_to_reading(&exchange);
        run_batch(&exchange);
        status = read_responses(&exchange, rpc, reader);
    }
    if (status)
        grpc_call_cancel(exchange.call, NULL);
    add_status(&exchange);
    run_batch(&exchange);
    if (!status && exchange.code != GRPC_STATUS_OK)
        status = exchange_failure(client, &exchange);
    exchange_free(client, &exchange);
    return status;
}

struct ClientStream {
    ComputeClient *client;
    Exchange exchange;
    bool has_headers, has_status;
};

ClientStream *client_stream_open(Arena *arena, ComputeClient *client, Method method)
{
    ClientStream *stream = NEW(arena, ClientStream);
    stream->client = client;
    exchange_start(client, &(Rpc){.method = method}, 0, &stream->exchange);
    add_opening(&stream->exchange, &client->headers);
    run_batch(&stream->exchange);
    return stream;
}

Status client_stream_send(ClientStream *stream, const ProtobufCMessage *request)
{
    TRY(add_message(&stream->exchange, request));
    run_batch(&stream->exchange);
    return OK;
}

static void await_status(ClientStream *stream)
{
    if (stream->has_status)
        return;
    stream->has_status = true;
    add_status(&stream->exchange);
    run_batch(&stream->exchange);
}

Status client_stream_receive(ClientStream *stream, const ProtobufCMessageDescriptor *type, Arena *arena,
                             void **out_response)
{
    Exchange *exchange = &stream->exchange;
    grpc_byte_buffer_destroy(exchange->received);
    exchange->received = NULL;
    if (!stream->has_headers)
        add_headers(exchange);
    stream->has_headers = true;
    add_response(exchange);
    if (run_batch(exchange) && exchange->received)
        return unpack_response(&(Rpc){.response_type = type}, exchange->received, NULL, arena, out_response);
    await_status(stream);
    return exchange->code == GRPC_STATUS_OK ? status_error(STATUS_INTERNAL, "the stream ended with no answer")
                                            : exchange_failure(stream->client, exchange);
}

void client_stream_close(ClientStream *stream, bool is_idle)
{
    if (is_idle && !stream->has_status)
        add_operation(&stream->exchange, GRPC_OP_SEND_CLOSE_FROM_CLIENT);
    else
        grpc_call_cancel(stream->exchange.call, NULL);
    await_status(stream);
    exchange_free(stream->client, &stream->exchange);
}
