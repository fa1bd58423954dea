#include "config/config.h"

#include <errno.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/address.h"
#include "common/clock.h"
#include "config/clients.h"
#include "config/devices.h"
#include "config/grants.h"
#include "config/value.h"

#define MEBIBYTE (INT64_C(1) << 20)
#define GIBIBYTE (INT64_C(1) << 30)
#define MAX_SOCKET_PATH (sizeof((struct sockaddr_un){0}).sun_path - 1)

static const Config defaults = {
    .cache_max_size = 2 * GIBIBYTE,
    .limits.max_request = 512 * MEBIBYTE,
    .limits.max_buffered = 2 * GIBIBYTE,
    .limits.max_compile_memory = 8 * GIBIBYTE,
    .limits.max_run_time = 60 * SECOND,
    .limits.max_compile_time = 600 * SECOND,
    .limits.max_start_time = 60 * SECOND,
    .limits.shutdown_grace = 30 * SECOND,
    .limits.tensor_lease = 600 * SECOND,
};

static Status add_listener(Arena *arena, Config *config, const char *path)
{
    if (strlen(path) > MAX_SOCKET_PATH)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the socket's path %s is longer than the %zu bytes that Linux allows; "
                            "give a shorter one under `listen`",
                            path, MAX_SOCKET_PATH);
    FOR_EACH (listener, config->listeners)
        if (strcmp(listener->unix_path, path) == 0)
            return status_error(STATUS_INVALID_ARGUMENT, "the socket %s is listed twice", path);
    LIST_PUSH(arena, config->listeners, (Listener){path});
    return OK;
}

static Status read_socket(Arena *arena, const Node *node, void *config)
{
    const char *path;
    TRY(value_read_path(arena, node, &path));
    return status_context(add_listener(arena, config, path), "%s:%d", node->file, node->line);
}

static Status read_listener(Arena *arena, const Node *node, void *config)
{
    if (node->kind == NODE_MAP && node->children.count == 0)
        return node_error(node, "listen: this item is empty");
    Setting settings[] = {{"unix", read_socket, config}, {.key = "tcp"}, {.key = "tls"}};
    return value_read_settings(arena, node, settings, COUNT_OF(settings));
}

static Status read_listeners(Arena *arena, const Node *node, void *config)
{
    return value_read_each(arena, node, read_listener, config);
}

static Status read_cache(Arena *arena, const Node *node, void *out)
{
    Config *config = out;
    Setting settings[] = {{"max_size", value_read_size, &config->cache_max_size}};
    return value_read_settings(arena, node, settings, COUNT_OF(settings));
}

static Status read_limits(Arena *arena, const Node *node, void *out)
{
    Limits *limits = out;
    Setting settings[] = {
        {"max_request", value_read_size, &limits->max_request},
        {"max_buffered", value_read_size, &limits->max_buffered},
        {"max_run_time", value_read_time, &limits->max_run_time},
        {"shutdown_grace", value_read_time_or_zero, &limits->shutdown_grace},
        {"max_compile_time", value_read_time, &limits->max_compile_time},
        {"max_compile_memory", value_read_size, &limits->max_compile_memory},
        {"max_start_time", value_read_time, &limits->max_start_time},
        {"tensor_lease", value_read_time, &limits->tensor_lease},
    };
    return value_read_settings(arena, node, settings, COUNT_OF(settings));
}

static Status read_file(Arena *arena, Config *config)
{
    Node root;
    TRY(document_read(arena, config->path, &root));
    Setting settings[] = {
        {"state_dir", value_read_path, &config->state_dir},
        {"model_dir", value_read_path, &config->model_dir},
        {"listen", read_listeners, config},
        {"cache", read_cache, config},
        {"limits", read_limits, &config->limits},
        {"devices", devices_read, config},
        {.key = "http"},
        {"clients", clients_read, config},
    };
    return root.kind == NODE_EMPTY ? OK : value_read_settings(arena, &root, settings, COUNT_OF(settings));
}

/* A default file that is there but cannot be read is an error, since its settings would be lost silently. */
static bool default_file_exists(void)
{
    return access(DEFAULT_CONFIG_PATH, F_OK) == 0 || errno != ENOENT;
}

Status config_load(Arena *arena, const char *path, Config *out_config)
{
    Config config = defaults;
    if (path || default_file_exists()) {
        config.path = arena_format(arena, "%s", path ? path : DEFAULT_CONFIG_PATH);
        TRY(read_file(arena, &config));
    }
    if (!config.state_dir)
        config.state_dir = address_default_state_folder(arena);
    if (config.listeners.count == 0)
        TRY(add_listener(arena, &config, address_default_socket(arena)));
    config.finds_gpus = config.devices.count == 0;
    if (config.finds_gpus)
        LIST_PUSH(arena, config.devices, (DeviceSpec){.name = "cpu:0", .backend = "cpu"});
    config.has_clients = config.clients.count > 0;
    if (!config.has_clients)
        clients_add_defaults(arena, &config);
    *out_config = config;
    return grants_check_listed(arena, &config);
}
