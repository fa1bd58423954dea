/* Ends the calls whose clients have stopped sending or taking their messages. */
#include "common/clock.h"
#include "daemon/rpc/call_state.h"

/* While the daemon is stopping, a stream that has been silent for this long is idle. */
#define IDLE_TIME (2 * SECOND)

static Transfers *list_of(const Transfer *transfer)
{
    Exchange *exchange = transfer->call->exchange;
    return transfer == &transfer->call->reading ? &exchange->readings : &exchange->sendings;
}

void transfer_start(Transfer *transfer)
{
    pthread_mutex_t *lock = &transfer->call->exchange->transfers_lock;
    pthread_mutex_lock(lock);
    transfer->started_at = clock_now();
    TAILQ_INSERT_TAIL(list_of(transfer), transfer, link);
    pthread_mutex_unlock(lock);
}

void transfer_end(Transfer *transfer)
{
    pthread_mutex_t *lock = &transfer->call->exchange->transfers_lock;
    pthread_mutex_lock(lock);
    if (transfer->started_at)
        TAILQ_REMOVE(list_of(transfer), transfer, link);
    transfer->started_at = 0;
    pthread_mutex_unlock(lock);
}

/* Gives a reference to a call that has taken over `patience`. If none has, it says when one first could. */
static RpcCall *take_overdue(Exchange *exchange, Transfers *list, int64_t patience, int64_t *out_wait)
{
    pthread_mutex_lock(&exchange->transfers_lock);
    Transfer *oldest = TAILQ_FIRST(list);
    *out_wait = oldest ? oldest->started_at + patience - clock_now() : patience;
    RpcCall *call = oldest && *out_wait <= 0 ? oldest->call : NULL;
    if (call)
        call_retain(call);
    pthread_mutex_unlock(&exchange->transfers_lock);
    return call;
}

static int64_t end_slow_readings(Exchange *exchange)
{
    bool is_stopping = atomic_load(&exchange->draining);
    int64_t limit = *exchange->options.max_transfer_time, wait;
    int64_t patience = is_stopping && IDLE_TIME < limit ? IDLE_TIME : limit;
    for (RpcCall *call; (call = take_overdue(exchange, &exchange->readings, patience, &wait));) {
        transfer_end(&call->reading);
        rpc_call_abort(call, is_stopping ? status_error(STATUS_UNAVAILABLE, "the daemon is stopping")
                                         : status_error(STATUS_DEADLINE_EXCEEDED,
                                                        "a message did not arrive within "
                                                        "limits.max_transfer_time (%g s)",
                                                        (double)limit / SECOND));
        call_release(call);
    }
    return wait;
}

static int64_t end_slow_sendings(Exchange *exchange)
{
    int64_t limit = *exchange->options.max_transfer_time, wait;
    for (RpcCall *call; (call = take_overdue(exchange, &exchange->sendings, limit, &wait));) {
        transfer_end(&call->sending);
        grpc_call_cancel(call->handle, NULL);
        call_release(call);
    }
    return wait;
}

void exchange_end_slow_calls(void *context)
{
    Exchange *exchange = context;
    int64_t readings = end_slow_readings(exchange), sendings = end_slow_sendings(exchange);
    alarm_set(exchange->sweeper, readings < sendings ? readings : sendings);
}
