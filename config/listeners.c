#include "config/listeners.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "common/address.h"
#include "config/tls.h"

#define MAX_SOCKET_PATH (sizeof((struct sockaddr_un){0}).sun_path - 1)

enum { MAX_PORT = 65535 };

static const char *address_of(const Listener *listener)
{
    return listener->unix_path ? listener->unix_path : listener->tcp_address;
}

static Status add_listener(Arena *arena, Config *config, Listener listener)
{
    if (listener.unix_path && strlen(listener.unix_path) > MAX_SOCKET_PATH)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the socket's path %s is longer than the %zu bytes that Linux allows; "
                            "give a shorter one under `listen`",
                            listener.unix_path, MAX_SOCKET_PATH);
    FOR_EACH (other, config->listeners)
        if (strcmp(address_of(other), address_of(&listener)) == 0)
            return status_error(STATUS_INVALID_ARGUMENT, "the socket %s is listed twice", address_of(other));
    LIST_PUSH(arena, config->listeners, listener);
    return OK;
}

static bool is_host_and_port(const char *text)
{
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text || strpbrk(text, "/ "))
        return false;
    size_t digits = strspn(colon + 1, "0123456789");
    bool is_host = text[0] == '[' ? colon[-1] == ']' : strchr(text, ':') == colon;
    return is_host && digits > 0 && !colon[1 + digits] && strtol(colon + 1, NULL, 10) <= MAX_PORT;
}

static Status read_tcp_address(Arena *arena, const Node *node, void *out)
{
    (void)arena;
    TRY(value_expect_scalar(node, "0.0.0.0:8001 or \"[::]:8001\""));
    if (!is_host_and_port(node->text))
        return node_error(node,
                          "%s: expected HOST:PORT, such as 127.0.0.1:8001, 0.0.0.0:8001 or "
                          "\"[::]:8001\", got \"%s\"",
                          node->key, node->text);
    *(const char **)out = node->text;
    return OK;
}

static Status read_listener(Arena *arena, const Node *node, void *config)
{
    if (node->kind == NODE_MAP && node->children.count == 0)
        return node_error(node, "listen: this item is empty");
    Listener listener = {.line = node->line};
    Setting settings[] = {
        {"unix", value_read_path, &listener.unix_path},
        {"tcp", read_tcp_address, &listener.tcp_address},
        {"tls", tls_read, &listener.tls},
    };
    TRY(value_read_settings(arena, node, settings, COUNT_OF(settings)));
    if (listener.unix_path && listener.tcp_address)
        return node_error(node, "listen: this item has both `unix` and `tcp`; start each with its own `-`");
    if (listener.tls.certificate && !listener.tcp_address)
        return node_error(node, "listen: `tls` belongs in the same item as a `tcp` address");
    return status_context(add_listener(arena, config, listener), "%s:%d", node->file, node->line);
}

Status listeners_read(Arena *arena, const Node *node, void *config)
{
    return value_read_each(arena, node, read_listener, config);
}

Status listeners_read_http(Arena *arena, const Node *node, void *out)
{
    Listener *listener = out;
    listener->line = node->line;
    if (node->kind != NODE_MAP)
        return read_tcp_address(arena, node, &listener->tcp_address);
    Setting settings[] = {
        {"tcp", read_tcp_address, &listener->tcp_address},
        {"tls", tls_read, &listener->tls},
    };
    TRY(value_read_settings(arena, node, settings, COUNT_OF(settings)));
    return listener->tcp_address ? OK
                                 : node_error(node, "http: give it an address, as `tcp: 127.0.0.1:8000`");
}

Status listeners_finish(Arena *arena, Config *config)
{
    if (config->http.tcp_address && !config->has_clients)
        LIST_PUSH(arena, config->warnings,
                  arena_format(arena, "%s:%d: with no `clients` section, `http` answers only health checks",
                               config->path, config->http.line));
    if (config->listeners.count == 0)
        return add_listener(arena, config, (Listener){.unix_path = address_default_socket(arena)});
    FOR_EACH (listener, config->listeners)
        if (listener->tcp_address && !config->has_clients)
            return node_error(&(Node){.file = config->path, .line = listener->line},
                              "a `tcp` listener needs a `clients` section, which says who may call it");
    return OK;
}
