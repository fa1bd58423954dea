#include "daemon/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "daemon/clients/gate.h"
#include "daemon/http/server.h"
#include "daemon/service/infer_stream.h"
#include "daemon/service/methods.h"
#include "daemon/systemd/activation.h"
#include "daemon/systemd/notifier.h"
#include "daemon/thread_pool.h"
#include "daemon/watch/health.h"
#include "daemon/watch/ration.h"

bool daemon_is_ready(const Daemon *daemon)
{
    return registry_is_ready(&daemon->registry) && fleet_is_ready(&daemon->fleet) &&
           warmer_has_caught_up(daemon->warmer) && !daemon->is_leaving;
}

/* ---- Stopping ---- */

static void close_everything(void *context)
{
    Daemon *daemon = context;
    if (!warmer_stop(daemon->warmer, close_everything))
        return;
    for (int i = 0; i < DAEMON_SIGNAL_COUNT; i++)
        uv_unref((uv_handle_t *)&daemon->signals[i]); /* they stay, so that a late signal is harmless */
    alarm_free(daemon->grace);
    daemon->grace = NULL;
    alarm_free(daemon->takeover);
    notifier_close(&daemon->notifier);
    http_server_close(&daemon->http);
    rpc_server_close(daemon->server);
    health_close(daemon->health);
    reloader_close(&daemon->reloader);
    registry_close(&daemon->registry);
    plan_cache_close(&daemon->plans);
    compile_pool_close(&daemon->compiles);
    fleet_close(&daemon->fleet);
}

static void stop_taking_calls(Daemon *daemon)
{
    daemon->stopping = true;
    alarm_set(daemon->grace, daemon->config.limits.shutdown_grace);
    rpc_server_drain(daemon->server, close_everything);
    infer_streams_stop(daemon);
    http_server_drain(daemon->http);
}

static void cancel_calls(Daemon *daemon)
{
    log_warning("cancelling the calls that are left");
    rpc_server_disconnect(daemon->server);
    http_server_disconnect(daemon->http);
    fleet_hurry(&daemon->fleet);
}

/* First the delay runs out, and then the grace. */
static void end_grace(void *context)
{
    Daemon *daemon = context;
    (daemon->stopping ? cancel_calls : stop_taking_calls)(daemon);
}

static void on_signal(uv_signal_t *handle, int number)
{
    Daemon *daemon = handle->data;
    if (daemon->is_leaving) {
        if (number != SIGHUP && daemon->grace)
            alarm_set(daemon->grace, 0);
    } else if (number == SIGHUP) {
        reloader_request(&daemon->reloader, NULL);
    } else {
        log_info("stopping");
        daemon->is_leaving = true;
        alarm_set(daemon->grace, daemon->config.limits.shutdown_delay);
        if (!daemon->config.limits.shutdown_delay)
            stop_taking_calls(daemon);
    }
}

/* ---- Starting ---- */

/* A reload that is asked for while the drivers are listing their cards must wait, and not end the process. */
static void hold_reloads(bool hold)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

/* libuv has no call for this. */
static void size_thread_pool(void)
{
    char size[8];
    snprintf(size, sizeof size, "%d", THREAD_POOL_SIZE);
    setenv("UV_THREADPOOL_SIZE", size, true);
}

static void prepare_process(void)
{
    size_thread_pool();
    hold_reloads(true);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    ration_grpc_log();

    /* Every connection, function and region holds a descriptor. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    /* By default the pages of each large message would be mapped and faulted in afresh. With one heap for all
     * threads, `malloc_trim` can give them all back once we are idle. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
    mallopt(M_ARENA_MAX, 1);
}

/* The lock is on the folder itself, so that a read-only one can be locked too. The daemon serves even with no
 * folder, though it then keeps no kernels and takes only temporary uploads. */
static Status lock_state_dir(const char *path, int *out_lock)
{
    log_failure(status_context(file_make_folders(path, 0700), "state_dir"));
    *out_lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*out_lock >= 0 && flock(*out_lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return status_error(STATUS_ALREADY_EXISTS, "state_dir %s is in use by another daemon", path);
    return OK;
}

static Status listen_on_all(Daemon *daemon)
{
    FOR_EACH (listener, daemon->config.listeners)
        TRY(rpc_server_listen(daemon->server, listener));
    return http_server_open(&daemon->loop, daemon->server, &daemon->config, &daemon->http);
}

static void handle_signals(Daemon *daemon)
{
    static const int numbers[DAEMON_SIGNAL_COUNT] = {SIGTERM, SIGINT, SIGHUP};
    for (int i = 0; i < DAEMON_SIGNAL_COUNT; i++) {
        uv_signal_init(&daemon->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
    }
    hold_reloads(false);
}

/* The call that started the daemon, or that came during a restart, must find its function. */
static void take_over_once_loaded(void *context)
{
    Daemon *daemon = context;
    if (!registry_is_ready(&daemon->registry))
        alarm_set(daemon->takeover, 10 * MILLISECOND);
    else if (!daemon->stopping)
        rpc_server_take_over(daemon->server);
}

static void open_everything(Daemon *daemon)
{
    daemon->grace = alarm_create(&daemon->loop, end_grace, daemon);
    compile_pool_open(&daemon->compiles, &daemon->loop, &daemon->config);
    fleet_open(&daemon->fleet, &daemon->loop, &daemon->config.limits, daemon->devices);
    client_table_open(&daemon->clients, &daemon->config, &daemon->fleet);
    daemon->loans = (Loans){.loop = &daemon->loop};
    plan_cache_open(&daemon->plans, &daemon->compiles, &daemon->fleet);
    registry_open(&daemon->registry, &daemon->loop, &daemon->plans, &daemon->clients,
                  daemon->config.state_dir);
    book_open(&daemon->book, &daemon->loop, daemon->config.state_dir);
    daemon->warmer = warmer_open(daemon);
    reloader_open(&daemon->reloader, daemon);
    daemon->notifier = notifier_open(daemon);
    daemon->takeover = alarm_create(&daemon->loop, take_over_once_loaded, daemon);
    alarm_set(daemon->takeover, 0);
    daemon->health = health_open(daemon);
    rpc_server_start(daemon->server);
}

static Status serve(Daemon *daemon)
{
    if (uv_loop_init(&daemon->loop) != 0)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "cannot make an event loop");
    RpcOptions options = {
        .methods = service_methods,
        .method_count = service_method_count,
        .context = daemon,
        .gate = gate_of(&daemon->clients),
        .max_request = (size_t)daemon->config.limits.max_request,
        .max_buffered = (size_t)daemon->config.limits.max_buffered,
        .max_transfer_time = &daemon->config.limits.max_transfer_time,
    };
    TRY(rpc_server_create(&daemon->loop, &options, &daemon->server));
    Status failure = listen_on_all(daemon);
    if (failure) {
        rpc_server_close(daemon->server);
    } else {
        handle_signals(daemon);
        open_everything(daemon);
    }
    rpc_server_run_loop(daemon->server);
    rpc_server_free(daemon->server);
    book_close(&daemon->book);
    warmer_free(daemon->warmer);
    loans_free(&daemon->loans);
    client_table_close(&daemon->clients);
    return failure;
}

Status daemon_run(const char *config_path)
{
    static Daemon daemon; /* its signal handlers last as long as the process */
    daemon.started_at = clock_now();
    prepare_process();
    int lock = -1;
    Draft draft = {0};
    Status failure = activation_take_sockets();
    if (!failure)
        failure = draft_read(&draft, config_path);
    if (!failure)
        failure = lock_state_dir(draft.config.state_dir, &lock);
    if (!failure)
        failure = draft_find_devices(&draft);
    daemon.config_arena = draft.arena;
    daemon.config = draft.config;
    daemon.devices = draft.devices;
    if (!failure)
        failure = serve(&daemon);
    file_close(&lock);
    arena_free(&daemon.config_arena);
    return failure;
}
