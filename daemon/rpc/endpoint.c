#include "daemon/rpc/endpoint.h"

#include <grpc/grpc_posix.h>
#include <grpc/grpc_security.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/version.h"
#include "daemon/rpc/doorman.h"
#include "daemon/rpc/exchange.h"

/* A stream that has not been read can still hold megabytes. Clients queue the calls beyond this. */
enum { MAX_STREAMS_PER_CONNECTION = 256 };

/* In milliseconds, for TCP, whose peers can vanish, and are strangers until they call. */
enum { HANDSHAKE_TIME = 20 * 1000, PING_AFTER = 60 * 1000, IDLE_CONNECTION_TIME = 5 * 60 * 1000 };

static grpc_arg integer_argument(char *key, int value)
{
    return (grpc_arg){.type = GRPC_ARG_INTEGER, .key = key, .value.integer = value};
}

/* Only gRPC can count the messages that are still arriving. At its limit it resets any of the endpoint's
 * calls, so the limit lies well above our own, which tell one client from another. */
static grpc_resource_quota *create_quota(const RpcOptions *options)
{
    grpc_resource_quota *quota = grpc_resource_quota_create(NULL);
    grpc_resource_quota_resize(quota, 2 * options->max_buffered + ((size_t)4 << 30));
    return quota;
}

static grpc_server *create_server(const RpcOptions *options, bool is_tcp)
{
    grpc_resource_quota *quota = create_quota(options);
    grpc_arg arguments[] = {
        {GRPC_ARG_POINTER, GRPC_ARG_RESOURCE_QUOTA, {.pointer = {quota, grpc_resource_quota_arg_vtable()}}},
        integer_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH,
                         options->max_request < INT_MAX ? (int)options->max_request : INT_MAX),
        integer_argument(GRPC_ARG_MAX_CONCURRENT_STREAMS, MAX_STREAMS_PER_CONNECTION),
        /* gRPC inflates a message before it checks its size. */
        integer_argument(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE),
        integer_argument(GRPC_ARG_ENABLE_CHANNELZ, 0),
        /* Otherwise a second daemon would bind the same port, and take half of the calls. */
        integer_argument(GRPC_ARG_ALLOW_REUSEPORT, 0),
        integer_argument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, HANDSHAKE_TIME),
        integer_argument(GRPC_ARG_KEEPALIVE_TIME_MS, is_tcp ? PING_AFTER : INT_MAX),
        integer_argument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, is_tcp ? IDLE_CONNECTION_TIME : INT_MAX),
    };
    grpc_server *server = grpc_server_create(&(grpc_channel_args){COUNT_OF(arguments), arguments}, NULL);
    grpc_resource_quota_unref(quota);
    return server;
}

/* ---- A Unix socket ---- */

static void on_connection(void *lobby, int socket)
{
    lobby_enter(lobby, socket);
}

static void on_user_known(void *context, int socket)
{
    Endpoint *endpoint = context;
    if (endpoint->is_disconnected)
        close(socket);
    else
        grpc_server_add_channel_from_fd(endpoint->server, socket, endpoint->credentials);
}

static Status listen_on_socket(Endpoint *endpoint, const char *path)
{
    Arena *arena = &endpoint->arena;
    TRY(file_make_folders(file_folder(arena, path), 0755));
    endpoint->lobby = (Lobby){endpoint->loop, on_user_known, endpoint, .lock = PTHREAD_MUTEX_INITIALIZER};
    Acceptor *acceptor = NEW(arena, Acceptor);
    acceptor->path = arena_string(arena, path, strlen(path));
    acceptor->on_connection = on_connection;
    acceptor->context = &endpoint->lobby;
    acceptor->loop = endpoint->loop;
    TRY(acceptor_open(acceptor));
    endpoint->acceptor = acceptor;
    log_info("computed %s is listening on unix:%s", COMPUTED_VERSION, path);
    return OK;
}

/* ---- A TCP port ---- */

void endpoint_set_certificate(Endpoint *endpoint, const TlsFiles *files)
{
    /* gRPC insists on authorities, though it only names them, to help a caller choose a certificate. */
    const char *authorities = files->client_ca ? files->client_ca : files->certificate;
    grpc_ssl_pem_key_cert_pair pair = {files->key, files->certificate};
    grpc_ssl_server_certificate_config_destroy(atomic_exchange(
        &endpoint->fresh_files, grpc_ssl_server_certificate_config_create(authorities, &pair, 1)));
}

/* gRPC asks before each handshake, from any thread. */
static grpc_ssl_certificate_config_reload_status fetch_files(void *context,
                                                             grpc_ssl_server_certificate_config **out_files)
{
    Endpoint *endpoint = context;
    *out_files = atomic_exchange(&endpoint->fresh_files, NULL);
    return *out_files ? GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW : GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
}

/* The handshake proves that a caller has its certificate's key. Whether to trust the certificate is decided
 * for each call. */
static grpc_server_credentials *create_tls_credentials(Endpoint *endpoint, const TlsFiles *files)
{
    endpoint_set_certificate(endpoint, files);
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_BUT_DONT_VERIFY, fetch_files, endpoint));
}

static Status listen_on_port(Endpoint *endpoint, const char *address, bool has_tls)
{
    int port = grpc_server_add_http2_port(endpoint->server, address, endpoint->credentials);
    if (port == 0)
        return status_error(
            STATUS_ALREADY_EXISTS,
            "cannot listen on %s: it is in use, or is not an address that this user may bind%s", address,
            has_tls ? ", or TLS refuses the certificate" : "");
    doorman_guard_port(port);
    log_info("computed %s is listening on %s%.*s:%d", COMPUTED_VERSION, has_tls ? "tls://" : "",
             (int)(strrchr(address, ':') - address), address, port);
    return OK;
}

/* ---- Either ---- */

Status endpoint_open(Endpoint *endpoint, const Listener *listener)
{
    bool has_tls = listener->tls.certificate;
    endpoint->server = create_server(&endpoint->exchange->options, listener->tcp_address);
    grpc_server_register_completion_queue(endpoint->server, endpoint->exchange->queue, NULL);
    endpoint->credentials = has_tls ? create_tls_credentials(endpoint, &listener->tls)
                                    : grpc_insecure_server_credentials_create();
    return listener->tcp_address ? listen_on_port(endpoint, listener->tcp_address, has_tls)
                                 : listen_on_socket(endpoint, listener->unix_path);
}

static void ignore_completion(void *context, bool succeeded)
{
    (void)context;
    (void)succeeded;
}

void endpoint_disconnect(Endpoint *endpoint)
{
    static Completion ignored = {ignore_completion, NULL};
    endpoint->is_disconnected = true;
    grpc_server_shutdown_and_notify(endpoint->server, endpoint->exchange->queue, &ignored);
    grpc_server_cancel_all_calls(endpoint->server);
}

void endpoint_close(Endpoint *endpoint)
{
    if (endpoint->acceptor)
        acceptor_close(endpoint->acceptor);
    endpoint_disconnect(endpoint);
}

void endpoint_free(Endpoint *endpoint)
{
    grpc_server_destroy(endpoint->server);
    grpc_server_credentials_release(endpoint->credentials);
    grpc_ssl_server_certificate_config_destroy(atomic_load(&endpoint->fresh_files));
    lobby_free(&endpoint->lobby);
    arena_free(&endpoint->arena);
}
