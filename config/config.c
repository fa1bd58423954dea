#include "config/config.h"

#include <errno.h>
#include <unistd.h>

#include "common/address.h"
#include "common/clock.h"
#include "config/clients.h"
#include "config/devices.h"
#include "config/grants.h"
#include "config/listeners.h"
#include "config/value.h"

#define MEBIBYTE (INT64_C(1) << 20)
#define GIBIBYTE (INT64_C(1) << 30)

static const Config defaults = {
    .cache_max_size = 2 * GIBIBYTE,
    .specialise_after = SECOND,
    .limits.max_request = 512 * MEBIBYTE,
    .limits.max_buffered = 2 * GIBIBYTE,
    .limits.max_compile_memory = 8 * GIBIBYTE,
    .limits.max_run_time = 60 * SECOND,
    .limits.max_compile_time = 600 * SECOND,
    .limits.max_start_time = 60 * SECOND,
    .limits.max_transfer_time = 300 * SECOND,
    .limits.max_stream_idle = 3600 * SECOND,
    .limits.shutdown_grace = 30 * SECOND,
    .limits.tensor_lease = 600 * SECOND,
};

static Status read_cache(Arena *arena, const Node *node, void *out)
{
    Config *config = out;
    Setting settings[] = {
        {"max_size", value_read_size, &config->cache_max_size},
        {"specialise_after", value_read_time, &config->specialise_after},
    };
    return value_read_settings(arena, node, settings, COUNT_OF(settings));
}

static Status read_limits(Arena *arena, const Node *node, void *out)
{
    Limits *limits = out;
    Setting settings[] = {
        {"max_request", value_read_size, &limits->max_request},
        {"max_buffered", value_read_size, &limits->max_buffered},
        {"max_run_time", value_read_time, &limits->max_run_time},
        {"shutdown_delay", value_read_time_or_zero, &limits->shutdown_delay},
        {"shutdown_grace", value_read_time_or_zero, &limits->shutdown_grace},
        {"max_compile_time", value_read_time, &limits->max_compile_time},
        {"max_compile_memory", value_read_size, &limits->max_compile_memory},
        {"max_start_time", value_read_time, &limits->max_start_time},
        {"max_transfer_time", value_read_time, &limits->max_transfer_time},
        {"max_stream_idle", value_read_time, &limits->max_stream_idle},
        {"tensor_lease", value_read_time, &limits->tensor_lease},
    };
    return value_read_settings(arena, node, settings, COUNT_OF(settings));
}

static Status read_log_format(Arena *arena, const Node *node, void *out)
{
    const char *chosen;
    TRY(value_read_choice(arena, node, log_format_names, LOG_FORMAT_COUNT, &chosen));
    for (LogFormat format = 0; format < LOG_FORMAT_COUNT; format++)
        if (chosen == log_format_names[format])
            *(LogFormat *)out = format;
    return OK;
}

static Status read_log(Arena *arena, const Node *node, void *out)
{
    LogSettings *log = out;
    Setting settings[] = {
        {"format", read_log_format, &log->format},
        {"all_calls", value_read_flag, &log->has_all_calls},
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
        {"listen", listeners_read, config},
        {"cache", read_cache, config},
        {"limits", read_limits, &config->limits},
        {"devices", devices_read, config},
        {"http", listeners_read_http, &config->http},
        {"clients", clients_read, config},
        {"log", read_log, &config->log},
        {"guard", value_read_flag, &config->guard},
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
    config.finds_gpus = config.devices.count == 0;
    if (config.finds_gpus)
        LIST_PUSH(arena, config.devices, (DeviceSpec){.name = "cpu:0", .backend = "cpu"});
    config.has_clients = config.clients.count > 0;
    if (!config.has_clients)
        clients_add_defaults(arena, &config);
    TRY(listeners_finish(arena, &config));
    *out_config = config;
    return grants_check_listed(arena, &config);
}
