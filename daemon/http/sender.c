/* What a request's connection and headers say about who sent it. */
#include <arpa/inet.h>
#include <limits.h>
#include <netdb.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "daemon/http/state.h"

typedef struct {
    Arena *arena;
    RpcPeer peer;
} Reading;

const char *sender_header(const HttpConnection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection->handle, MHD_HEADER_KIND, name);
}

static enum MHD_Result read_header(void *context, enum MHD_ValueKind kind, const char *key, size_t key_size,
                                   const char *value, size_t value_size)
{
    (void)kind;
    Reading *reading = context;
    rpc_peer_read_header(reading->arena, &reading->peer, key, key_size, value, value_size);
    return MHD_YES;
}

static const char *describe_address(Arena *arena, struct MHD_Connection *handle)
{
    const struct sockaddr *address =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    bool is_six = address->sa_family == AF_INET6;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo(address, is_six ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host, sizeof host,
                port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return arena_format(arena, is_six ? "ipv6:[%s]:%s" : "ipv4:%s:%s", host, port);
}

/* A call may outlive its connection, so it has copies. */
RpcPeer sender_describe(Arena *arena, HttpConnection *connection)
{
    RpcPeer *shown = &connection->shown;
    if (!shown->address && connection->credentials)
        http_read_certificate(&connection->arena, connection->handle, shown);
    if (!shown->address)
        shown->address = describe_address(&connection->arena, connection->handle);

    Reading reading = {arena, {.listener = HTTP_LISTENER, .address = arena_duplicate(arena, shown->address)}};
    reading.peer.certificate_chain = arena_duplicate(arena, shown->certificate_chain);
    FOR_EACH (name, shown->certificate_names)
        LIST_PUSH(arena, reading.peer.certificate_names, arena_duplicate(arena, *name));
    MHD_get_connection_values_n(connection->handle, MHD_HEADER_KIND, read_header, &reading);
    return reading.peer;
}

/* ---- Web pages, which can have a browser call a port that only its machine can reach ---- */

static bool is_loopback(const char *address)
{
    return strstr(address, "ipv4:127.") || strstr(address, "[::1]") || strstr(address, "[::ffff:127.");
}

static bool names_host(const char *host_and_port, const char *other)
{
    size_t length = strcspn(host_and_port, ":");
    return length == strcspn(other, ":") && strncasecmp(host_and_port, other, length) == 0;
}

/* Any other name may be a site's, which has pointed it at this machine to pass for the page's own origin. */
static bool is_our_name(const HttpServer *server, const char *host)
{
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, HOST_NAME_MAX);
    bool is_numeric = host[0] == '[' || strspn(host, "0123456789.") == strcspn(host, ":");
    return is_numeric || names_host(host, "localhost") || names_host(host, own) ||
           names_host(host, server->config->http.tcp_address);
}

/* A browser sends a certificate unasked, but never a bearer token. */
Status sender_check_not_web_page(const HttpConnection *connection, const RpcPeer *peer)
{
    if (peer->has_token)
        return OK;
    const char *site = sender_header(connection, "Sec-Fetch-Site"), *host = sender_header(connection, "Host");
    if (sender_header(connection, "Origin") || (site && strcmp(site, "none") != 0))
        return status_error(STATUS_PERMISSION_DENIED, "a request from a web page needs a token");
    if (host && !connection->credentials && is_loopback(peer->address) &&
        !is_our_name(connection->server, host))
        return status_error(STATUS_PERMISSION_DENIED,
                            "a request from this machine for the host \"%.100s\" may be a web page's; use "
                            "localhost or an IP address, or send a token",
                            host);
    return OK;
}
