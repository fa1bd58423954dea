#include "client/lib/address.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "common/text.h"

static const char UNIX_PREFIX[] = "unix:";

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
    if (!colon || colon == address || strchr(address, '/') || !isdigit((unsigned char)colon[1]))
        return false;
    char *end = NULL;
    long port = strtol(colon + 1, &end, 10);
    return !*end && port > 0 && port <= UINT16_MAX;
}

Status address_to_uri(Arena *arena, const char *address, const char **out_uri)
{
    if (!strncmp(address, UNIX_PREFIX, strlen(UNIX_PREFIX)))
        return socket_uri(arena, address + strlen(UNIX_PREFIX), out_uri);
    if (!is_host_and_port(address))
        return status_error(STATUS_INVALID_ARGUMENT, "address \"%s\": expected unix:PATH or HOST:PORT",
                            address);
    *out_uri = arena_format(arena, "dns:///%s", address);
    return OK;
}
