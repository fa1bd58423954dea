/* The life of a call. Once admitted, it is read on gRPC's thread; it is handled on the loop; and it
 * is freed by whichever lets go of it last. */
#include <grpc/byte_buffer.h>

#include "common/clock.h"
#include "daemon/owned.h"
#include "daemon/rpc/call_state.h"
#include "daemon/rpc/utf8.h"

#define WATCH_DELAY (10 * MILLISECOND)

/* Copying more would keep gRPC's thread from the other connections for longer than a wake-up takes. */
enum { SMALL_REQUEST = 64 << 10 };

enum { LARGEST_PROBE = 1024 };

void call_retain(RpcCall *call)
{
    atomic_fetch_add(&call->references, 1);
}

void call_release(RpcCall *call)
{
    if (atomic_fetch_sub(&call->references, 1) > 1)
        return;
    Exchange *held = call->holds_exchange ? call->exchange : NULL;
    RpcCall *stream = call->stream;
    grpc_byte_buffer_destroy(call->message);
    grpc_slice_unref(call->id_trailer.value);
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->headers);
    if (call->handle)
        grpc_call_unref(call->handle);
    arena_free(&call->stream_arena);
    owned_free(call);
    if (stream)
        call_release(stream);
    if (held)
        exchange_release(held);
}

/* A batch usually completes before gRPC returns. It is then caught here, which spares gRPC's thread a
 * wake-up. */
static void start_batch(RpcCall *call, const grpc_op *operations, size_t count, Completion *completion)
{
    grpc_completion_queue *queue = call->exchange->queue;
    call_retain(call);
    grpc_completion_queue_thread_local_cache_init(queue);
    bool started = grpc_call_start_batch(call->handle, operations, count, completion, NULL) == GRPC_CALL_OK;
    void *tag;
    int succeeded;
    if (grpc_completion_queue_thread_local_cache_flush(queue, &tag, &succeeded))
        completion_run(tag, succeeded);
    if (!started)
        completion_run(completion, false);
}

/* ---- Watching for a cancel ---- */

static grpc_op close_operation(RpcCall *call)
{
    return (grpc_op){.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                     .data.recv_close_on_server.cancelled = &call->closed_by_cancel};
}

/* In a batch of its own, since it completes only when the call is over. */
static void watch_for_cancel(RpcCall *call)
{
    grpc_op operation = close_operation(call);
    call->watching = WATCHING_NOW;
    start_batch(call, &operation, 1, &call->closed);
}

/* Most calls end within the delay, and so never pay for that batch. */
static void watch_for_cancel_soon(RpcCall *call)
{
    Exchange *exchange = call->exchange;
    call->watching = WATCHING_SOON;
    TAILQ_INSERT_TAIL(&exchange->unwatched, call, link);
    if (!alarm_is_set(exchange->watcher))
        alarm_set(exchange->watcher, WATCH_DELAY);
}

void exchange_watch_calls(void *context)
{
    Exchange *exchange = context;
    while (!TAILQ_EMPTY(&exchange->unwatched)) {
        RpcCall *call = TAILQ_FIRST(&exchange->unwatched);
        TAILQ_REMOVE(&exchange->unwatched, call, link);
        watch_for_cancel(call);
    }
}

/* ---- Ending a call ---- */

static void set_buffered_bytes(RpcCall *call, size_t bytes)
{
    atomic_fetch_add(&call->exchange->buffered_bytes, bytes - call->buffered_bytes);
    if (call->tab)
        atomic_fetch_add(&call->tab->request_bytes, (int64_t)bytes - (int64_t)call->buffered_bytes);
    call->buffered_bytes = bytes;
}

static void leave(RpcCall *call, StatusCode outcome, const char *message)
{
    const RpcGate *gate = &call->exchange->options.gate;
    if (!call->has_left && !(call->method && call->method->kind == RPC_PROBE))
        gate->witness(gate->context, call, outcome, message);
    if (call->identity && !call->has_left)
        gate->leave(gate->context, call->identity, outcome);
    call->has_left = true;
}

static void send_answer(RpcCall *call, StatusCode code, const char *message, grpc_byte_buffer *response)
{
    grpc_slice details = grpc_slice_from_copied_string(message);
    call->id_trailer = (grpc_metadata){.key = grpc_slice_from_static_string(REQUEST_ID_HEADER),
                                       .value = grpc_slice_from_copied_string(rpc_call_id(call))};
    grpc_op operations[4] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
         .data.send_status_from_server = {1, &call->id_trailer, (grpc_status_code)code, &details}},
    };
    size_t count = 2;
    if (response)
        operations[count++] =
            (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = response};
    if (call->watching != WATCHING_NOW)
        operations[count++] = close_operation(call);
    if (call->watching == WATCHING_SOON)
        TAILQ_REMOVE(&call->exchange->unwatched, call, link);
    call->watching = WATCHING_NOW;
    if (response && call->tab) {
        call->reply_bytes = grpc_byte_buffer_length(response);
        atomic_fetch_add(&call->tab->reply_bytes, (int64_t)call->reply_bytes);
    }
    transfer_start(&call->sending);
    size_t skipped = call->on_sent ? 1 : 0; /* a stream has had its headers */
    start_batch(call, operations + skipped, count - skipped, &call->sent);
    grpc_slice_unref(details);
}

static void answer(RpcCall *call, StatusCode code, const char *message, grpc_byte_buffer *response)
{
    call->answered = true;
    leave(call, code, message);
    (call->carrier ? carried_answer : send_answer)(call, code, message, response);
}

void call_count_as_unread(RpcCall *call)
{
    call->is_unread = true;
    atomic_fetch_add(&call->tab->unread_calls, 1);
}

static void count_as_read(RpcCall *call)
{
    if (call->is_unread)
        atomic_fetch_sub(&call->tab->unread_calls, 1);
    call->is_unread = false;
}

static void end_call(RpcCall *call, StatusCode code, const char *message, grpc_byte_buffer *response)
{
    count_as_read(call);
    set_buffered_bytes(call, 0);
    atomic_store(&call->ended, true);
    if (!call->answered)
        answer(call, code, message, response);
    call_release(call);
}

void rpc_call_abort(RpcCall *call, Status reason)
{
    if (!call->answered && !call->cancelled) {
        Arena scratch = {0}; /* another thread may be using the call's arena */
        answer(call, status_code(reason), utf8_for_reply(&scratch, status_message(reason)), NULL);
        arena_free(&scratch);
        call_retain(call);
        inbox_post(&call->exchange->inbox, &call->abort_item);
    }
    status_free(reason);
}

int64_t rpc_call_time_left(const RpcCall *call)
{
    gpr_timespec deadline = call->details.deadline;
    gpr_timespec left = gpr_time_sub(deadline, gpr_now(deadline.clock_type));
    return left.tv_sec > INT32_MAX ? INT64_MAX : left.tv_sec < 0 ? 0 : left.tv_sec * SECOND + left.tv_nsec;
}

Status rpc_call_check_awaited(const RpcCall *call)
{
    if (call->cancelled || call->answered || call->is_closed)
        return rpc_cancelled();
    if (rpc_call_time_left(call) <= 0)
        return status_error(STATUS_DEADLINE_EXCEEDED, "the call's deadline has passed");
    return OK;
}

Status rpc_cancelled(void)
{
    return status_error(STATUS_CANCELLED, "the call was cancelled");
}

void rpc_fail(RpcCall *call, Status failure)
{
    if (call->undo)
        call->undo(call->undo_context);
    call->undo = NULL;
    end_call(call, status_code(failure), utf8_for_reply(&call->arena, status_message(failure)), NULL);
    status_free(failure);
}

void rpc_finish(RpcCall *call)
{
    end_call(call, STATUS_OK, "", NULL);
}

void rpc_reply(RpcCall *call, const ProtobufCMessage *response)
{
    if (call->answered || call->is_closed) {
        rpc_fail(call, rpc_cancelled());
        return;
    }
    grpc_byte_buffer *buffer = NULL;
    Status failure = call->carrier ? call->carrier->pack(call->carrier_context, response, &buffer)
                                   : rpc_message_pack(response, "reply", &buffer);
    if (failure) {
        rpc_fail(call, failure);
        return;
    }
    end_call(call, STATUS_OK, "", buffer);
    grpc_byte_buffer_destroy(buffer); /* starting the batch took its slices */
}

Status rpc_call_send_packed(RpcCall *call, grpc_byte_buffer *response, void (*on_sent)(void *owner))
{
    TRY(rpc_call_check_awaited(call));
    grpc_op operations[] = {{.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = response},
                            {.op = GRPC_OP_SEND_INITIAL_METADATA}};
    size_t count = call->on_sent ? 1 : 2;
    call->on_sent = on_sent;
    transfer_start(&call->streaming);
    start_batch(call, operations, count, &call->streamed);
    return OK;
}

Status rpc_call_send(RpcCall *call, const ProtobufCMessage *response, void (*on_sent)(void *owner))
{
    grpc_byte_buffer *buffer = NULL;
    TRY(rpc_message_pack(response, "reply", &buffer));
    Status failure = rpc_call_send_packed(call, buffer, on_sent);
    grpc_byte_buffer_destroy(buffer);
    return failure;
}

/* ---- On the loop ---- */

Arena *rpc_call_arena(RpcCall *call)
{
    return &call->arena;
}

const RpcMethod *rpc_call_method(const RpcCall *call)
{
    return call->method;
}

const RpcPeer *rpc_call_peer(const RpcCall *call)
{
    return &call->peer;
}

const ProtobufCMessage *rpc_call_request(const RpcCall *call)
{
    return call->request;
}

void *rpc_call_identity(const RpcCall *call)
{
    return call->identity;
}

static bool is_stream(const RpcCall *call)
{
    return call->method->kind == RPC_CLIENT_STREAM || call->method->kind == RPC_CARRIER;
}

void rpc_call_set_owner(RpcCall *call, void *owner, void (*on_cancel)(void *owner))
{
    call->owner = owner;
    call->on_cancel = on_cancel;
    if (call->watching != WATCHING_NOT)
        return;
    /* To a stream's reader a cancel can look like the end, so a stream is watched at once. */
    if (is_stream(call))
        watch_for_cancel(call);
    else
        watch_for_cancel_soon(call);
}

void rpc_call_set_undo(RpcCall *call, void (*undo)(void *context), void *context)
{
    call->undo = undo;
    call->undo_context = context;
    if (call->watching == WATCHING_SOON)
        TAILQ_REMOVE(&call->exchange->unwatched, call, link);
    if (call->watching != WATCHING_NOW)
        watch_for_cancel(call);
}

void *rpc_call_owner(const RpcCall *call)
{
    return call->owner;
}

Status rpc_call_unpack(RpcCall *call, RpcSpan bytes, RpcMessageType type, RpcMessage *out_message)
{
    Arena *arena = call->method->kind == RPC_CLIENT_STREAM ? &call->stream_arena : &call->arena;
    return rpc_message_unpack(arena, bytes, type, call->exchange->options.max_request, out_message);
}

void rpc_call_free_raw(RpcCall *call)
{
    grpc_byte_buffer_destroy(call->message);
    call->message = NULL;
}

void rpc_call_read_next(RpcCall *call)
{
    rpc_call_free_raw(call);
    grpc_op operation = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &call->message};
    if (call->method->kind != RPC_CARRIER)
        transfer_start(&call->reading);
    start_batch(call, &operation, 1, &call->read);
}

/* A call that never waits is over before the next is handled, so it needs no room. */
Status call_make_room(RpcCall *call, size_t bytes)
{
    Exchange *exchange = call->exchange;
    const RpcGate *gate = &exchange->options.gate;
    if (!rpc_method_may_wait(call->method))
        return OK;
    set_buffered_bytes(call, 0);
    size_t all = atomic_load(&exchange->buffered_bytes);
    if (all + bytes > exchange->options.max_buffered)
        return exchange_refuse_bytes(exchange);
    TRY(gate->allow_message(gate->context, call->identity, (int64_t)bytes, (int64_t)all));
    set_buffered_bytes(call, bytes);
    return OK;
}

static Status unpack_request(RpcCall *call, grpc_byte_buffer *message, RpcMessage *out_request)
{
    const grpc_slice_buffer *slices = &message->data.raw.slice_buffer;
    TRY(call_make_room(call, slices->length));
    arena_free(&call->stream_arena);
    RpcSpan bytes = {.slice = slices->slices, .size = slices->length};
    if (call->method->kind != RPC_CARRIER)
        return rpc_call_unpack(call, bytes, call->method->request, out_request);
    *out_request = (RpcMessage){0};
    LIST_PUSH(&call->stream_arena, out_request->raw, bytes);
    return OK;
}

static void cancel(RpcCall *call)
{
    if (call->cancelled || atomic_load(&call->ended))
        return;
    call->cancelled = true;
    leave(call, STATUS_CANCELLED, "");
    if (!call->owner)
        rpc_fail(call, rpc_cancelled());
    else if (call->on_cancel)
        call->on_cancel(call->owner);
}

static Status take_probe(RpcCall *call, grpc_byte_buffer *message, RpcMessage *out_request)
{
    if (grpc_byte_buffer_length(message) > LARGEST_PROBE)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a probe's request may have %d bytes", LARGEST_PROBE);
    return unpack_request(call, message, out_request);
}

static Status take_request(RpcCall *call, grpc_byte_buffer *message, RpcMessage *out_request)
{
    const RpcGate *gate = &call->exchange->options.gate;
    if (call->method->kind == RPC_PROBE)
        return message ? take_probe(call, message, out_request) : OK;
    if (!call->identity)
        TRY(gate->enter(gate->context, call, &call->identity));
    if (!message && !is_stream(call))
        return status_error(STATUS_INVALID_ARGUMENT, "the call has no request");
    return message ? unpack_request(call, message, out_request) : OK;
}

void call_handle_message(RpcCall *call)
{
    grpc_byte_buffer *message = call->method->kind == RPC_PROBE && !call->owner ? NULL : call->message;
    if (call->method->kind != RPC_CARRIER)
        count_as_read(call);
    RpcMessage request;
    Status failure = take_request(call, message, &request);
    if (failure && call->owner) {
        rpc_call_abort(call, failure);
        return;
    }
    if (!failure && message && !is_stream(call))
        call->request = request.fields;
    if (!failure)
        failure = call->method->handle(call->exchange->options.context, call, message ? &request : NULL);
    if (failure)
        rpc_fail(call, failure);
}

static void deliver_message(void *context)
{
    RpcCall *call = context;
    if (call->read_failed)
        cancel(call);
    if (!call->cancelled && !call->answered)
        call_handle_message(call);
    call_release(call);
}

static void deliver_cancel(void *context)
{
    RpcCall *call = context;
    if (call->undo)
        call->undo(call->undo_context);
    cancel(call);
    call_release(call);
}

static void deliver_streamed(void *context)
{
    RpcCall *call = context;
    if (call->stream_failed)
        cancel(call);
    if (!call->cancelled && !call->answered)
        call->on_sent(call->owner);
    call_release(call);
}

static void deliver_abort(void *context)
{
    cancel(context);
    call_release(context);
}

/* ---- Completions, which are mostly on gRPC's thread, and must be safe on either ---- */

/* An operation's reference passes to the inbox item that it posts. */
static void on_read(void *context, bool succeeded)
{
    RpcCall *call = context;
    transfer_end(&call->reading);
    call->read_failed = !succeeded;
    bool is_small = call->method->kind == RPC_WORK && call->message &&
                    grpc_byte_buffer_length(call->message) <= SMALL_REQUEST;
    (is_small ? inbox_hand_over : inbox_post)(&call->exchange->inbox, &call->message_item);
}

static void on_closed(void *context, bool succeeded)
{
    RpcCall *call = context;
    if ((call->closed_by_cancel || !succeeded) && (!atomic_load(&call->ended) || call->undo))
        inbox_post(&call->exchange->inbox, &call->cancel_item);
    else
        call_release(call);
}

static void on_sent(void *context, bool succeeded)
{
    (void)succeeded;
    RpcCall *call = context;
    transfer_end(&call->sending);
    if (call->reply_bytes)
        atomic_fetch_sub(&call->tab->reply_bytes, (int64_t)call->reply_bytes);
    call_release(call);
}

static void on_streamed(void *context, bool succeeded)
{
    RpcCall *call = context;
    transfer_end(&call->streaming);
    call->stream_failed = !succeeded;
    inbox_post(&call->exchange->inbox, &call->streamed_item);
}

RpcCall *call_create(Exchange *exchange)
{
    RpcCall *call = NEW_OWNED(RpcCall);
    *call = (RpcCall){
        .arena = call->arena,
        .exchange = exchange,
        .references = 1,
        .read = {on_read, call},
        .closed = {on_closed, call},
        .sent = {on_sent, call},
        .streamed = {on_streamed, call},
        .message_item = {.deliver = deliver_message, .context = call},
        .cancel_item = {.deliver = deliver_cancel, .context = call},
        .abort_item = {.deliver = deliver_abort, .context = call},
        .streamed_item = {.deliver = deliver_streamed, .context = call},
        .reading.call = call,
        .sending.call = call,
        .streaming.call = call,
    };
    grpc_call_details_init(&call->details);
    grpc_metadata_array_init(&call->headers);
    return call;
}
