/* ModelStreamInfer. Each message is a ModelInfer call of its own. They run side by side, and are answered in
 * the order in which they came, as Triton's clients expect. */
#include "daemon/service/infer_stream.h"

#include <string.h>

#include "common/clock.h"
#include "daemon/owned.h"
#include "daemon/rpc/carrier.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"

enum {
    ID_FIELD = 3,
    MAX_SLOTS = 64,   /* requests that have been read, and whose responses have not been sent */
    BUFFER_SHARE = 8, /* a stream stops reading while it holds this fraction of limits.max_buffered */
};

typedef struct Slot {
    Arena arena;
    struct Stream *stream;
    RpcCall *call;
    char *id;
    size_t bytes;               /* of its request, and then of its response */
    grpc_byte_buffer *response; /* NULL until it is answered */
    TAILQ_ENTRY(Slot) link;
} Slot;

typedef struct Stream {
    Daemon *daemon;
    RpcCall *call;
    TAILQ_HEAD(, Slot) slots;
    int slot_count, most_slots;
    size_t bytes;
    Alarm *idleness; /* set whenever it runs out of requests */
    bool is_reading, is_sending, has_read_all;
} Stream;

/* ---- Answering ---- */

/* No function here has more than one response, so each is final, and none needs an empty one after it. */
static Status pack(Slot *slot, Inference__ModelInferResponse response, const char *error,
                   grpc_byte_buffer **out_packed)
{
    Inference__InferParameterEntry **given = response.parameters;
    size_t count = response.n_parameters++;
    response.parameters = NEW_ARRAY(&slot->arena, Inference__InferParameterEntry *, count + 1);
    for (size_t i = 0; i < count; i++)
        response.parameters[i] = given[i];
    response.parameters[count] = wire_message(&slot->arena, &inference__infer_parameter_entry__descriptor);
    wire_set_bool(&slot->arena, response.parameters[count], "triton_final_response", true);

    Inference__ModelStreamInferResponse wrapper = INFERENCE__MODEL_STREAM_INFER_RESPONSE__INIT;
    wrapper.error_message = wire_text(error);
    wrapper.infer_response = &response;
    return rpc_message_pack(&wrapper.base, "reply", out_packed);
}

static Status pack_response(void *slot, const ProtobufCMessage *response, grpc_byte_buffer **out_packed)
{
    return pack(slot, *(const Inference__ModelInferResponse *)response, "", out_packed);
}

static Status pack_failure(Slot *slot, Status failure, grpc_byte_buffer **out_packed)
{
    Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    response.id = slot->id;
    const char *error =
        arena_format(&slot->arena, "%s: %s", status_code_name(status_code(failure)), status_message(failure));
    status_free(failure);
    return pack(slot, response, error, out_packed);
}

static void set_bytes(Slot *slot, size_t bytes)
{
    slot->stream->bytes += bytes - slot->bytes;
    slot->bytes = bytes;
}

static void on_sent(void *owner);

static void send_next(Stream *stream)
{
    Slot *first = TAILQ_FIRST(&stream->slots);
    if (stream->is_sending || !first || !first->response)
        return;
    stream->is_sending = true;
    Status failure = rpc_call_send_packed(stream->call, first->response, on_sent);
    if (failure)
        rpc_call_abort(stream->call, failure);
}

static void on_answer(void *context, Status failure, grpc_byte_buffer *packed)
{
    Slot *slot = context;
    Status broken = failure ? pack_failure(slot, failure, &packed) : OK;
    if (broken) {
        rpc_call_abort(slot->stream->call, broken);
        return;
    }
    slot->response = packed;
    set_bytes(slot, grpc_byte_buffer_length(packed));
    send_next(slot->stream);
}

/* ---- Reading ---- */

static void end_first_slot(Stream *stream, bool was_heard)
{
    Slot *slot = TAILQ_FIRST(&stream->slots);
    TAILQ_REMOVE(&stream->slots, slot, link);
    stream->slot_count--;
    set_bytes(slot, 0);
    rpc_carried_close(slot->call, was_heard);
    grpc_byte_buffer_destroy(slot->response);
    owned_free(slot);
}

static char *read_id(Arena *arena, RpcSpan request)
{
    RpcSpan field = rpc_span_find_field(request, ID_FIELD);
    char id[MAX_MESSAGE_BYTES + 1] = {0};
    rpc_span_take(&field, field.size < MAX_MESSAGE_BYTES ? field.size : MAX_MESSAGE_BYTES, id);
    return utf8_for_reply(arena, id);
}

static void start_slot(Stream *stream, RpcSpan request)
{
    static const RpcCarrier carrier = {pack_response, on_answer};
    Slot *slot = NEW_OWNED(Slot);
    slot->stream = stream;
    slot->id = read_id(&slot->arena, request);
    set_bytes(slot, request.size);
    TAILQ_INSERT_TAIL(&stream->slots, slot, link);
    stream->slot_count++;
    slot->call = rpc_carried_open_within(stream->call, service_find_method("ModelInfer"), &carrier, slot);
    rpc_carried_deliver(slot->call, rpc_call_take_message(stream->call));
}

/* A client that sends faster than it is served is made to wait by gRPC's flow control, and is not refused. */
static bool has_room(const Stream *stream)
{
    size_t most_bytes = (size_t)stream->daemon->config.limits.max_buffered / BUFFER_SHARE;
    return stream->slot_count == 0 || (stream->slot_count < stream->most_slots && stream->bytes < most_bytes);
}

static void end_stream(Stream *stream, Status failure)
{
    alarm_free(stream->idleness);
    if (failure)
        rpc_fail(stream->call, failure);
    else
        rpc_finish(stream->call);
}

static void end_if_idle(void *context)
{
    Stream *stream = context;
    if (stream->slot_count == 0)
        end_stream(stream,
                   status_error(STATUS_DEADLINE_EXCEEDED,
                                "the stream had no request for limits.max_stream_idle (%g s); open another",
                                (double)stream->daemon->config.limits.max_stream_idle / SECOND));
}

/* This may end the call, and the stream with it. */
static void go_on(Stream *stream)
{
    bool is_stopping = stream->daemon->stopping;
    if (stream->slot_count == 0)
        alarm_set(stream->idleness, stream->daemon->config.limits.max_stream_idle);
    if (stream->slot_count == 0 && stream->has_read_all) {
        end_stream(stream, OK);
    } else if (stream->slot_count == 0 && is_stopping) {
        end_stream(stream, status_error(STATUS_UNAVAILABLE, "the daemon is stopping"));
    } else if (!stream->is_reading && !stream->has_read_all && !is_stopping && has_room(stream)) {
        stream->is_reading = true;
        rpc_call_read_next(stream->call);
    }
}

static void on_sent(void *owner)
{
    Stream *stream = owner;
    stream->is_sending = false;
    end_first_slot(stream, true);
    send_next(stream);
    go_on(stream);
}

static void on_cancel(void *owner)
{
    Stream *stream = owner;
    while (stream->slot_count > 0)
        end_first_slot(stream, false);
    end_stream(stream, rpc_cancelled());
}

Status handle_model_stream_infer(void *context, RpcCall *call, const RpcMessage *request)
{
    Stream *stream = rpc_call_owner(call);
    if (!stream) {
        stream = NEW(rpc_call_arena(call), Stream);
        *stream = (Stream){.daemon = context, .call = call};
        TAILQ_INIT(&stream->slots);
        stream->idleness = alarm_create(&stream->daemon->loop, end_if_idle, stream);
        rpc_call_set_owner(call, stream, on_cancel);
    }
    int max_queued = caller_of(call)->client->spec->max_queued;
    stream->most_slots = max_queued < MAX_SLOTS ? max_queued : MAX_SLOTS;
    stream->has_read_all = stream->is_reading && !request;
    stream->is_reading = false;
    if (request)
        start_slot(stream, request->raw.items[0]);
    go_on(stream);
    return OK;
}

void infer_streams_stop(Daemon *daemon)
{
    for (Caller *caller = TAILQ_FIRST(&daemon->clients.calls), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        if (rpc_call_method(caller->call)->handle == handle_model_stream_infer)
            go_on(rpc_call_owner(caller->call));
    }
}
