#include "daemon/rpc/carrier.h"

#include "daemon/rpc/call_state.h"

static RpcCall *create(Exchange *exchange, const RpcMethod *method, const RpcCarrier *carrier, void *context)
{
    RpcCall *call = call_create(exchange);
    call->method = method;
    call->carrier = carrier;
    call->carrier_context = context;
    call->details.deadline = gpr_inf_future(GPR_CLOCK_MONOTONIC);
    call->watching = WATCHING_NOW; /* its carrier tells of a cancel */
    call_retain(call);
    return call;
}

RpcCall *rpc_carried_open(RpcServer *server, const RpcMethod *method, const RpcCarrier *carrier,
                          void *context)
{
    return create(server_exchange(server), method, carrier, context);
}

/* It enters at once, so that its bytes are its client's while they arrive, and a reload can revoke it. */
static Status admit(RpcCall *call)
{
    const RpcGate *gate = &call->exchange->options.gate;
    TRY(call_hold_exchange(call));
    if (call->method->kind == RPC_PROBE)
        return OK;
    if (!call->stream) {
        TRY(gate->admit(gate->context, call, true, &call->tab));
        call_count_as_unread(call);
    }
    return gate->enter(gate->context, call, &call->identity);
}

void rpc_carried_admit(RpcCall *call, const RpcPeer *peer)
{
    call->peer = *peer;
    Status refusal = admit(call);
    if (refusal)
        rpc_fail(call, refusal);
}

RpcCall *rpc_carried_open_within(RpcCall *stream, const RpcMethod *method, const RpcCarrier *carrier,
                                 void *context)
{
    RpcCall *call = create(stream->exchange, method, carrier, context);
    call_retain(stream);
    call->stream = stream;
    call->tab = stream->tab;
    call->details.deadline = stream->details.deadline;
    rpc_carried_admit(call, &stream->peer);
    return call;
}

void rpc_carried_refuse(RpcCall *call, Status failure)
{
    if (call->answered)
        status_free(failure);
    else
        rpc_fail(call, failure);
}

void rpc_carried_reserve(RpcCall *call, size_t bytes)
{
    Status refusal = call->answered ? OK : call_make_room(call, bytes);
    if (refusal)
        rpc_fail(call, refusal);
}

void rpc_carried_deliver(RpcCall *call, grpc_byte_buffer *request)
{
    call->message = request;
    if (!call->answered)
        call_handle_message(call);
}

void rpc_carried_hold_reply(RpcCall *call, size_t bytes)
{
    if (call->tab)
        atomic_fetch_add(&call->tab->reply_bytes, (int64_t)bytes - (int64_t)call->reply_bytes);
    call->reply_bytes = bytes;
}

void carried_answer(RpcCall *call, StatusCode code, const char *message, grpc_byte_buffer *response)
{
    if (call->is_closed)
        return;
    if (response)
        rpc_carried_hold_reply(call, grpc_byte_buffer_length(response));
    call->carrier->answer(call->carrier_context, response ? OK : status_error(code, "%s", message),
                          response ? grpc_byte_buffer_copy(response) : NULL);
}

void rpc_carried_close(RpcCall *call, bool was_heard)
{
    call->is_closed = true;
    rpc_carried_hold_reply(call, 0);
    if (!was_heard && (!atomic_load(&call->ended) || call->undo))
        inbox_post(&call->exchange->inbox, &call->cancel_item);
    else
        call_release(call);
}

grpc_byte_buffer *rpc_call_take_message(RpcCall *stream)
{
    grpc_byte_buffer *message = stream->message;
    stream->message = NULL;
    return message;
}
