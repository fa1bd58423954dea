#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>

#include "common/file.h"
#include "common/log.h"
#include "common/version.h"
#include "daemon/descriptors.h"
#include "daemon/http/state.h"
#include "daemon/owned.h"

enum {
    MAX_CONNECTIONS = 1024,
    SPARE_CONNECTIONS = 64,        /* for those that come while the ones that they displace are closing */
    CONNECTION_MEMORY = 128 << 10, /* it bounds the headers, and half of it is read in one turn */
    PROBE_AFTER_SECONDS = 60,      /* a peer can vanish without a word */
};

/* ---- Running ---- */

static void run_again(uv_idle_t *idle);

static void run(void *context)
{
    HttpServer *server = context;
    uv_idle_stop(&server->again);
    MHD_run(server->handle);
    /* It has been given no time limits, so any time-out is 0. */
    MHD_UNSIGNED_LONG_LONG timeout;
    if (MHD_get_timeout(server->handle, &timeout) == MHD_YES)
        server_run_soon(server);
}

static void run_again(uv_idle_t *idle)
{
    run(idle->data);
}

void server_run_soon(HttpServer *server)
{
    if (!server->is_closing)
        uv_idle_start(&server->again, run_again);
}

/* ---- Listening ---- */

static int listen_at(const struct addrinfo *address)
{
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(listener, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(listener, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_AFTER_SECONDS}, sizeof(int));
    if (listener >= 0 &&
        (bind(listener, address->ai_addr, address->ai_addrlen) != 0 || listen(listener, SOMAXCONN) != 0))
        file_close(&listener);
    return listener;
}

/* A name may have addresses of both families, and clients try IPv4's most. */
static Status open_listener(Arena *arena, const char *address, int *out_listener)
{
    const char *colon = strrchr(address, ':');
    size_t brackets = address[0] == '[';
    const char *host = arena_string(arena, address + brackets, (size_t)(colon - address) - 2 * brackets);
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;
    int error = getaddrinfo(host, colon + 1, &hints, &found);
    hints.ai_family = AF_INET6;
    if (error && getaddrinfo(host, colon + 1, &hints, &found) != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "cannot listen on %s: %s", address, gai_strerror(error));
    *out_listener = listen_at(found);
    freeaddrinfo(found);
    if (*out_listener < 0)
        return status_error(STATUS_ALREADY_EXISTS,
                            "cannot listen on %s: it is in use, or is not an address that this user may bind",
                            address);
    return OK;
}

static void announce(const Listener *http, int listener)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char port[NI_MAXSERV] = "";
    if (getsockname(listener, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    const char *address = http->tcp_address;
    log_info("computed %s is listening on %s://%.*s:%s", COMPUTED_VERSION,
             http->tls.certificate ? "https" : "http", (int)(strrchr(address, ':') - address), address, port);
}

static Status start(HttpServer *server)
{
    const Listener *http = &server->config->http;
    bool has_tls = http->tls.certificate;
    int listener = -1;
    if (has_tls)
        TRY(http_credentials_create(&http->tls, &server->credentials));
    TRY(open_listener(&server->arena, http->tcp_address, &listener));
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, server->most_connections + SPARE_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)connection_notify, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)request_end, server},
        {has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)http->tls.certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)http->tls.key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    server->handle =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (has_tls ? MHD_USE_TLS : 0), 0, NULL,
                         NULL, request_advance, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->handle)
        return status_error(STATUS_UNAVAILABLE, "libmicrohttpd cannot serve %s", http->tcp_address);
    announce(http, listener);
    return OK;
}

Status http_server_open(uv_loop_t *loop, RpcServer *calls, const Config *config, HttpServer **out_server)
{
    *out_server = NULL;
    if (!config->http.tcp_address)
        return OK;
    HttpServer *server = NEW_OWNED(HttpServer);
    server->loop = loop;
    server->calls = calls;
    server->config = config;
    server->most_connections = descriptors_share(MAX_CONNECTIONS);
    TAILQ_INIT(&server->connections);
    TAILQ_INIT(&server->jobs);
    Status failure = start(server);
    if (failure) {
        http_credentials_release(server->credentials);
        owned_free(server);
        return status_context(failure, "http");
    }
    uv_idle_init(loop, &server->again);
    server->again.data = server;
    server->sweeper = alarm_create(loop, connections_drop_slow, server);
    server->watch = watch_start(loop, MHD_get_daemon_info(server->handle, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                                run, server);
    *out_server = server;
    return OK;
}

void http_server_reload(HttpServer *server)
{
    if (!server || !server->credentials)
        return;
    HttpCredentials *fresh = NULL;
    Status failure = http_credentials_create(&server->config->http.tls, &fresh);
    if (failure) {
        log_failure(status_context(failure, "http keeps its old certificate"));
        return;
    }
    http_credentials_release(server->credentials);
    server->credentials = fresh;
}

/* ---- Stopping ---- */

void http_server_drain(HttpServer *server)
{
    if (server)
        server->is_draining = true;
}

void http_server_disconnect(HttpServer *server)
{
    for (HttpConnection *connection = server ? TAILQ_FIRST(&server->connections) : NULL, *next; connection;
         connection = next) {
        next = TAILQ_NEXT(connection, link);
        connection_drop(connection);
    }
}

static void free_closed(uv_handle_t *handle)
{
    owned_free(handle->data);
}

void http_server_close(HttpServer **closing)
{
    HttpServer *server = *closing;
    if (!server)
        return;
    server->is_closing = true;
    watch_end(&server->watch);
    MHD_stop_daemon(server->handle);
    http_server_disconnect(server); /* those that linger */
    alarm_free(server->sweeper);
    http_credentials_release(server->credentials);
    uv_close((uv_handle_t *)&server->again, free_closed);
    *closing = NULL;
}
