#include "client/lib/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>

#include "common/text.h"

static const char UNIX_PREFIX[] = "unix:", TLS_PREFIX[] = "tls://";

/* gRPC would read `?`, `#` and `%` in a path as parts of the URI. */
static Status socket_uri(Arena *arena, const char *path, const char **out_uri)
{
    size_t longest = sizeof((struct sockaddr_un){0}.sun_path) - 1;
    if (!*path || strlen(path) > longest)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "address \"unix:%s\": a socket's path has 1 to %zu bytes", path, longest);
    Text uri = {.arena = arena};
    text_format(&uri, "%s", UNIX_PREFIX);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        text_format(&uri, isalnum(*at) || strchr("/.-_", *at) ? "%c" : "%%%02X", *at);
    *out_uri = text_string(&uri);
    return OK;
}

static bool is_host_and_port(const char *address)
{
    const char *colon = strrchr(address, ':');
    if (!colon || colon == address || strpbrk(address, "/?#@ ") || !isdigit((unsigned char)colon[1]))
        return false;
    char *end = NULL;
    long port = strtol(colon + 1, &end, 10);
    return !*end && port > 0 && port <= UINT16_MAX;
}

static bool is_loopback(Arena *arena, const char *address)
{
    size_t length = (size_t)(strrchr(address, ':') - address);
    bool has_brackets = address[0] == '[' && address[length - 1] == ']';
    struct in6_addr six;
    if (has_brackets)
        return inet_pton(AF_INET6, arena_string(arena, address + 1, length - 2), &six) == 1 &&
               IN6_IS_ADDR_LOOPBACK(&six);
    const char *host = arena_string(arena, address, length);
    uint8_t four[4];
    return !strcasecmp(host, "localhost") ||
           (inet_pton(AF_INET, host, four) == 1 && four[0] == IN_LOOPBACKNET);
}

Status address_parse(Arena *arena, const char *address, Endpoint *out_endpoint)
{
    if (!strncmp(address, UNIX_PREFIX, strlen(UNIX_PREFIX))) {
        out_endpoint->route = ROUTE_UNIX;
        return socket_uri(arena, address + strlen(UNIX_PREFIX), &out_endpoint->uri);
    }
    bool is_tls = !strncmp(address, TLS_PREFIX, strlen(TLS_PREFIX));
    const char *place = address + (is_tls ? strlen(TLS_PREFIX) : 0);
    if (!is_host_and_port(place))
        return status_error(STATUS_INVALID_ARGUMENT,
                            "address \"%s\": expected unix:PATH, HOST:PORT or tls://HOST:PORT", address);
    out_endpoint->uri = arena_format(arena, "dns:///%s", place);
    out_endpoint->route = is_tls ? ROUTE_TLS : is_loopback(arena, place) ? ROUTE_LOOPBACK : ROUTE_CLEAR;
    return OK;
}
