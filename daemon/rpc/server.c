#include "daemon/rpc/server.h"

#include <grpc/grpc_posix.h>
#include <grpc/grpc_security.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "daemon/owned.h"
#include "daemon/rpc/acceptor.h"
#include "daemon/rpc/exchange.h"

/* A stream that has not been read can still hold megabytes. Clients queue the calls beyond this. */
enum { MAX_STREAMS_PER_CONNECTION = 256 };

struct RpcServer {
    Arena arena;
    uv_loop_t *loop;
    Exchange exchange;
    grpc_server_credentials *credentials;
    LIST(Acceptor *) acceptors;
    uv_thread_t thread;
    bool started, disconnected;
};

static grpc_arg integer_argument(char *key, int value)
{
    return (grpc_arg){.type = GRPC_ARG_INTEGER, .key = key, .value.integer = value};
}

static grpc_server *create_grpc_server(size_t max_request)
{
    grpc_arg arguments[] = {
        integer_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH,
                         max_request < INT_MAX ? (int)max_request : INT_MAX),
        integer_argument(GRPC_ARG_MAX_CONCURRENT_STREAMS, MAX_STREAMS_PER_CONNECTION),
        /* gRPC inflates a message before it checks its size. */
        integer_argument(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE),
        integer_argument(GRPC_ARG_ENABLE_CHANNELZ, 0),
    };
    return grpc_server_create(&(grpc_channel_args){COUNT_OF(arguments), arguments}, NULL);
}

static void add_connection(void *context, int socket)
{
    RpcServer *server = context;
    if (server->disconnected)
        close(socket);
    else
        grpc_server_add_channel_from_fd(server->exchange.server, socket, server->credentials);
}

Status rpc_server_create(uv_loop_t *loop, const RpcOptions *options, RpcServer **out_server)
{
    RpcServer *server = NEW_OWNED(RpcServer);
    Status failure = inbox_open(&server->exchange.inbox, loop);
    if (failure) {
        owned_free(server);
        return failure;
    }
    grpc_init();
    server->loop = loop;
    server->credentials = grpc_insecure_server_credentials_create();

    Exchange *exchange = &server->exchange;
    exchange->options = *options;
    exchange->holds = 1;
    exchange->lobby = (Lobby){loop, add_connection, server, .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&exchange->unwatched);
    exchange->watcher = alarm_create(loop, exchange_watch_calls, exchange);
    exchange->server = create_grpc_server(options->max_request);
    exchange->queue = grpc_completion_queue_create_for_next(NULL);
    grpc_server_register_completion_queue(exchange->server, exchange->queue, NULL);
    *out_server = server;
    return OK;
}

static void on_connection(void *lobby, int socket)
{
    lobby_enter(lobby, socket);
}

Status rpc_server_listen(RpcServer *server, const char *path)
{
    Acceptor *acceptor = NEW(&server->arena, Acceptor);
    acceptor->path = arena_string(&server->arena, path, strlen(path));
    acceptor->on_connection = on_connection;
    acceptor->context = &server->exchange.lobby;
    acceptor->loop = server->loop;
    TRY(acceptor_open(acceptor));
    LIST_PUSH(&server->arena, server->acceptors, acceptor);
    return OK;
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
    grpc_server_start(server->exchange.server);
    exchange_await_call(&server->exchange);
    uv_thread_create(&server->thread, run_completions, server->exchange.queue);
    server->started = true;
}

void rpc_server_drain(RpcServer *server, void (*on_drained)(void *context))
{
    Exchange *exchange = &server->exchange;
    exchange->drained = (InboxItem){.deliver = on_drained, .context = exchange->options.context};
    atomic_store(&exchange->draining, true);
    exchange_release(exchange);
}

static void ignore_completion(void *context, bool succeeded)
{
    (void)context;
    (void)succeeded;
}

void rpc_server_disconnect(RpcServer *server)
{
    static Completion ignored = {ignore_completion, NULL};
    server->disconnected = true;
    grpc_server_shutdown_and_notify(server->exchange.server, server->exchange.queue, &ignored);
    grpc_server_cancel_all_calls(server->exchange.server);
}

static void shut_queue(void *context, bool succeeded)
{
    (void)succeeded;
    grpc_completion_queue_shutdown(context);
}

void rpc_server_close(RpcServer *server)
{
    FOR_EACH (acceptor, server->acceptors)
        acceptor_close(*acceptor);
    rpc_server_disconnect(server);

    /* Cancelled calls use the queue even after gRPC has shut down, so it closes only now that they have
     * ended, and from its own thread, which may still be refusing one. */
    Completion shut_down = {shut_queue, server->exchange.queue};
    grpc_server_shutdown_and_notify(server->exchange.server, server->exchange.queue, &shut_down);
    if (server->started)
        uv_thread_join(&server->thread);
    else
        run_completions(server->exchange.queue);
    alarm_free(server->exchange.watcher);
    inbox_close(&server->exchange.inbox);
}

void rpc_server_free(RpcServer *server)
{
    grpc_server_destroy(server->exchange.server);
    grpc_completion_queue_destroy(server->exchange.queue);
    grpc_server_credentials_release(server->credentials);
    lobby_free(&server->exchange.lobby);
    owned_free(server);
    grpc_shutdown_blocking();
}
