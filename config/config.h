/* The daemon's configuration, which docs/configuration.md describes. */
#pragma once

#include "common/arena.h"
#include "common/device_spec.h"
#include "common/log.h"
#include "config/client_spec.h"
#include "config/tls.h"

#define DEFAULT_CONFIG_PATH "/etc/computed/computed.yaml"

/* It has one of the two addresses. */
typedef struct {
    const char *unix_path;   /* short enough for a socket address */
    const char *tcp_address; /* "HOST:PORT" */
    TlsFiles tls;
    int line;
} Listener;

/* Sizes are in bytes, and times in nanoseconds. All are positive, but those of a shutdown may be 0. */
typedef struct {
    int64_t max_request, max_buffered, max_compile_memory;
    int64_t max_run_time, max_compile_time, max_start_time, max_transfer_time, max_stream_idle;
    int64_t shutdown_delay, shutdown_grace, tensor_lease;
} Limits;

typedef struct {
    LogFormat format;
    bool has_all_calls;
} LogSettings;

/* Every default is filled in, and the paths of settings are absolute. The folders need not exist. */
typedef struct {
    const char *path; /* the file that was read, as it was named; or NULL */
    LIST(Listener) listeners;
    Listener http; /* for REST; it has no address if that is off */
    const char *state_dir;
    const char *model_dir; /* NULL for none */
    int64_t cache_max_size;
    int64_t specialise_after; /* a shape's device time, for each kernel of its plan */
    Limits limits;
    LogSettings log;
    bool guard;               /* every request runs as if it had asked for guards */
    LIST(DeviceSpec) devices; /* from 1 to MAX_DEVICES */
    bool finds_gpus;          /* no devices were listed, so each GPU is served beside those */
    LIST(ClientSpec) clients; /* at least one */
    bool has_clients;         /* the section is there, so those are not the defaults */
    Words warnings;           /* each as "FILE:LINE: ..." */
} Config;

/* With a NULL `path`, reads the default file if there is one. A mistake in the file is reported as
 * "FILE:LINE: ...". The result lives in `arena`. */
MUST_USE Status config_load(Arena *arena, const char *path, Config *out_config);
