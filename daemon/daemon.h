/* All the serving state. One thread, the libuv loop's, owns it. */
#pragma once

#include "daemon/clients/loans.h"
#include "daemon/clients/table.h"
#include "daemon/functions/registry.h"
#include "daemon/reload.h"
#include "daemon/rpc/server.h"
#include "daemon/service/warm_up.h"
#include "daemon/tuning/book.h"

enum { DAEMON_SIGNAL_COUNT = 3 };

typedef struct Daemon {
    uv_loop_t loop;
    Arena config_arena;
    Config config;     /* a reload overwrites it in place, and frees its strings */
    Inventory devices; /* likewise */

    RpcServer *server;
    struct HttpServer *http; /* NULL unless it is configured */
    CompilePool compiles;
    Fleet fleet;
    ClientTable clients;
    Loans loans;
    struct Ferry *ferries; /* that have or await another thread, the oldest first */
    PlanCache plans;
    Registry registry;
    Book book;
    Reloader reloader;
    Warmer *warmer;
    struct Notifier *notifier; /* NULL unless systemd listens */
    struct Health *health;

    int64_t started_at;
    uint64_t requests_succeeded, requests_failed;
    Histogram run_durations[MAX_DEVICES];

    uv_signal_t signals[DAEMON_SIGNAL_COUNT];
    Alarm *takeover; /* of systemd's sockets */
    Alarm *grace;
    bool is_leaving; /* it has been told to stop, and may still be taking calls */
    bool stopping;
} Daemon;

/* Serves until SIGTERM or SIGINT. It fails only in starting. A NULL `config_path` means the default. */
MUST_USE Status daemon_run(const char *config_path);

bool daemon_is_ready(const Daemon *daemon);
