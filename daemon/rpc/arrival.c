/* Admits or refuses a call by its headers, before any of its request is read. */
#include "daemon/rpc/call_state.h"

static Status find_method(RpcCall *call)
{
    const RpcOptions *options = &call->exchange->options;
    const char *path = (const char *)GRPC_SLICE_START_PTR(call->details.method);
    size_t length = GRPC_SLICE_LENGTH(call->details.method);
    for (int i = 0; i < options->method_count; i++) {
        if (grpc_slice_str_cmp(call->details.method, options->methods[i].path) == 0) {
            call->method = &options->methods[i];
            return OK;
        }
    }
    return status_error(STATUS_UNIMPLEMENTED, "this server has no method %.*s", (int)length, path);
}

/* Fails once the last hold has gone, so that `drained` is posted only once. */
static bool hold_exchange(Exchange *exchange)
{
    int holds = atomic_load(&exchange->holds);
    while (holds > 0)
        if (atomic_compare_exchange_weak(&exchange->holds, &holds, holds + 1))
            return true;
    return false;
}

void exchange_release(Exchange *exchange)
{
    if (atomic_fetch_sub(&exchange->holds, 1) == 1)
        inbox_post(&exchange->inbox, &exchange->drained);
}

Status call_hold_exchange(RpcCall *call)
{
    Exchange *exchange = call->exchange;
    bool is_probe = call->method->kind == RPC_PROBE;
    call->holds_exchange = (is_probe || !atomic_load(&exchange->draining)) && hold_exchange(exchange);
    return call->holds_exchange ? OK : status_error(STATUS_UNAVAILABLE, "the daemon is stopping");
}

Status exchange_refuse_bytes(const Exchange *exchange)
{
    return status_error(STATUS_RESOURCE_EXHAUSTED,
                        "the requests in progress fill limits.max_buffered (%zu bytes); try again later",
                        exchange->options.max_buffered);
}

static void handle_unread(RpcCall *call)
{
    call_retain(call);
    completion_run(&call->read, true);
}

static Status admit(RpcCall *call, bool is_on_loop)
{
    Exchange *exchange = call->exchange;
    const RpcGate *gate = &exchange->options.gate;
    TRY(gate->admit(gate->context, call, is_on_loop, &call->tab));
    if (rpc_method_may_wait(call->method) &&
        atomic_load(&exchange->buffered_bytes) >= exchange->options.max_buffered)
        return exchange_refuse_bytes(exchange);
    call_count_as_unread(call);
    (call->method->kind == RPC_CARRIER ? handle_unread : rpc_call_read_next)(call);
    return OK;
}

static void review(void *context)
{
    RpcCall *call = context;
    Status refusal = admit(call, true);
    if (refusal)
        rpc_fail(call, refusal);
}

/* The room that a call lacks may be that of one which was cancelled just before it. So those cancels are
 * gathered, and it goes behind them. */
static void review_after_cancels(void *context)
{
    RpcCall *call = context;
    exchange_watch_calls(call->exchange);
    call->review_item.deliver = review;
    inbox_post(&call->exchange->inbox, &call->review_item);
}

static Status start_call(RpcCall *call)
{
    Exchange *exchange = call->exchange;
    TRY(find_method(call));
    TRY(call_hold_exchange(call));
    if (call->method->kind == RPC_PROBE) {
        handle_unread(call);
        return OK;
    }
    call->peer = endpoint_read_peer(call->endpoint, &call->arena, call->handle, &call->headers);
    Status refusal = admit(call, false);
    if (status_code(refusal) != STATUS_RESOURCE_EXHAUSTED)
        return refusal;
    status_free(refusal);
    call->review_item = (InboxItem){.deliver = review_after_cancels, .context = call};
    inbox_post(&exchange->inbox, &call->review_item);
    return OK;
}

static void on_arrived(void *context, bool succeeded)
{
    RpcCall *call = context;
    Endpoint *endpoint = call->endpoint;
    if (!succeeded) {
        call_release(call);
        return;
    }
    Status refusal = start_call(call);
    if (refusal)
        rpc_fail(call, refusal);
    endpoint_await_call(endpoint);
}

void endpoint_await_call(Endpoint *endpoint)
{
    grpc_completion_queue *queue = endpoint->exchange->queue;
    RpcCall *call = call_create(endpoint->exchange);
    call->endpoint = endpoint;
    call->arrived = (Completion){on_arrived, call};
    if (grpc_server_request_call(endpoint->server, &call->handle, &call->details, &call->headers, queue,
                                 queue, &call->arrived) != GRPC_CALL_OK)
        call_release(call);
}
