#include "daemon/rpc/server.h"

#include "daemon/owned.h"
#include "daemon/rpc/doorman.h"
#include "daemon/rpc/exchange.h"

struct RpcServer {
    Arena arena;
    uv_loop_t *loop;
    Exchange exchange;
    LIST(Endpoint *) endpoints;
    atomic_int endpoints_to_shut;
    Completion shut;
    uv_thread_t thread;
    bool started;
};

static void on_endpoint_shut(void *context, bool succeeded)
{
    (void)succeeded;
    RpcServer *server = context;
    if (atomic_fetch_sub(&server->endpoints_to_shut, 1) == 1)
        grpc_completion_queue_shutdown(server->exchange.queue);
}

Status rpc_server_create(uv_loop_t *loop, const RpcOptions *options, RpcServer **out_server)
{
    RpcServer *server = NEW_OWNED(RpcServer);
    Status failure = inbox_open(&server->exchange.inbox, loop);
    if (failure) {
        owned_free(server);
        return failure;
    }
    doorman_start();
    grpc_init();
    server->loop = loop;
    server->shut = (Completion){on_endpoint_shut, server};

    Exchange *exchange = &server->exchange;
    exchange->options = *options;
    exchange->holds = 1;
    TAILQ_INIT(&exchange->unwatched);
    TAILQ_INIT(&exchange->readings);
    TAILQ_INIT(&exchange->sendings);
    pthread_mutex_init(&exchange->transfers_lock, NULL);
    exchange->watcher = alarm_create(loop, exchange_watch_calls, exchange);
    exchange->sweeper = alarm_create(loop, exchange_end_slow_calls, exchange);
    exchange->queue = grpc_completion_queue_create_for_next(NULL);
    *out_server = server;
    return OK;
}

Exchange *server_exchange(RpcServer *server)
{
    return &server->exchange;
}

Status rpc_server_listen(RpcServer *server, const Listener *listener)
{
    Endpoint *endpoint = NEW(&server->arena, Endpoint);
    endpoint->exchange = &server->exchange;
    endpoint->loop = server->loop;
    endpoint->listener = server->endpoints.count;
    LIST_PUSH(&server->arena, server->endpoints, endpoint);
    return endpoint_open(endpoint, listener);
}

void rpc_server_reload(RpcServer *server, const Listener *listeners)
{
    for (int i = 0; i < server->endpoints.count; i++)
        if (listeners[i].tls.certificate)
            endpoint_set_certificate(server->endpoints.items[i], &listeners[i].tls);
    alarm_set(server->exchange.sweeper, 0);
}

static void run_completions(void *context)
{
    grpc_completion_queue *queue = context;
    for (;;) {
        grpc_event event = grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
        if (event.type == GRPC_QUEUE_SHUTDOWN)
            return;
        completion_run(event.tag, event.success);
    }
}

void rpc_server_start(RpcServer *server)
{
    FOR_EACH (endpoint, server->endpoints) {
        grpc_server_start((*endpoint)->server);
        endpoint_await_call(*endpoint);
    }
    alarm_set(server->exchange.sweeper, 0);
    uv_thread_create(&server->thread, run_completions, server->exchange.queue);
    server->started = true;
}

void rpc_server_take_over(RpcServer *server)
{
    FOR_EACH (endpoint, server->endpoints)
        if ((*endpoint)->acceptor)
            acceptor_take_over((*endpoint)->acceptor);
}

void rpc_server_run_loop(RpcServer *server)
{
    inbox_run_loop(&server->exchange.inbox);
}

void rpc_server_drain(RpcServer *server, void (*on_drained)(void *context))
{
    Exchange *exchange = &server->exchange;
    exchange->drained = (InboxItem){.deliver = on_drained, .context = exchange->options.context};
    FOR_EACH (endpoint, server->endpoints)
        if ((*endpoint)->acceptor)
            acceptor_hand_back((*endpoint)->acceptor);
    atomic_store(&exchange->draining, true);
    alarm_set(exchange->sweeper, 0);
    exchange_release(exchange);
}

void rpc_server_disconnect(RpcServer *server)
{
    FOR_EACH (endpoint, server->endpoints)
        endpoint_disconnect(*endpoint);
}

void rpc_server_close(RpcServer *server)
{
    FOR_EACH (endpoint, server->endpoints)
        endpoint_close(*endpoint);

    /* Cancelled calls use the queue even after gRPC has shut down, so it closes only now that they have
     * ended, and from its own thread, which may still be refusing one. */
    server->endpoints_to_shut = server->endpoints.count;
    FOR_EACH (endpoint, server->endpoints)
        grpc_server_shutdown_and_notify((*endpoint)->server, server->exchange.queue, &server->shut);
    if (server->started)
        uv_thread_join(&server->thread);
    else
        run_completions(server->exchange.queue);
    alarm_free(server->exchange.watcher);
    alarm_free(server->exchange.sweeper);
    inbox_close(&server->exchange.inbox);
}

void rpc_server_free(RpcServer *server)
{
    FOR_EACH (endpoint, server->endpoints)
        endpoint_free(*endpoint);
    grpc_completion_queue_destroy(server->exchange.queue);
    owned_free(server);
    grpc_shutdown_blocking();
}
