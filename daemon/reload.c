#include "daemon/reload.h"

#include "common/clock.h"
#include "common/log.h"
#include "daemon/cache/kernel_cache.h"
#include "daemon/clients/revoke.h"
#include "daemon/daemon.h"
#include "daemon/functions/link.h"
#include "daemon/http/server.h"
#include "proto/compute.pb-c.h"

#define WAIT_FOR_FUNCTIONS (250 * MILLISECOND)

struct ReloadWaiter {
    Reloader *reloader;
    RpcCall *call;
    uint64_t round;
    TAILQ_ENTRY(ReloadWaiter) link;
};

/* Ends the calls that wait for the rounds from `first` to `last`. */
static void answer_waiters(Reloader *reloader, uint64_t first, uint64_t last, Status failure)
{
    for (ReloadWaiter *waiter = TAILQ_FIRST(&reloader->waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        if (waiter->round < first || waiter->round > last)
            continue;
        TAILQ_REMOVE(&reloader->waiters, waiter, link);
        Compute__V1__ReloadResponse response = COMPUTE__V1__RELOAD_RESPONSE__INIT;
        if (failure)
            rpc_fail(waiter->call, status_copy(failure));
        else
            rpc_reply(waiter->call, &response.base);
    }
}

/* ---- Adopting the draft ---- */

/* Compiles keep the cache within its bound, so this is only for a bound that may have been lowered. */
static void trim_kernel_cache(const Config *config)
{
    Arena arena = {0};
    KernelCache cache = kernel_cache_in(&arena, config->state_dir, config->cache_max_size);
    log_failure(kernel_cache_trim(&cache));
    arena_free(&arena);
}

static void drop_draft(Reloader *reloader)
{
    arena_free(&reloader->draft.arena);
    reloader->draft = (Draft){0};
    reloader->draft_state = DRAFT_NONE;
}

/* Harmless unless one has been accepted. */
static void adopt_draft(void *context)
{
    Reloader *reloader = context;
    if (reloader->draft_state != DRAFT_ACCEPTED)
        return;
    Daemon *daemon = reloader->daemon;
    Draft *draft = &reloader->draft;
    if (draft->config.cache_max_size < daemon->config.cache_max_size)
        trim_kernel_cache(&draft->config);
    fleet_set_devices(&daemon->fleet, draft->devices);
    daemon->devices = draft->devices;

    pthread_mutex_lock(&daemon->clients.lock);
    daemon->config = draft->config;
    client_table_update(&daemon->clients);
    pthread_mutex_unlock(&daemon->clients.lock);
    rpc_server_reload(daemon->server, daemon->config.listeners.items);
    http_server_reload(daemon->http);
    link_uploads_again(&daemon->registry);
    turns_confine(&daemon->compiles.turns);
    revoke_lost_rights(&daemon->clients, &daemon->registry);

    Arena old = daemon->config_arena;
    daemon->config_arena = draft->arena;
    draft->arena = old;
    drop_draft(reloader);
    log_info("the configuration is reloaded");
}

/* ---- Loading model_dir ---- */

static void on_loaded(void *owner);

static Status start_loader(Reloader *reloader, const Config *config, uint64_t round)
{
    Daemon *daemon = reloader->daemon;
    reloader->loading_round = round;
    return loader_start(&daemon->registry, &daemon->compiles, (LoadOrder){.folder = config->model_dir},
                        on_loaded, reloader, &reloader->loader);
}

/* For rounds that were accepted while an earlier one was loading. The folder may have gone since. */
static void load_again(Reloader *reloader)
{
    uint64_t round = reloader->accepted_round;
    Status failure = start_loader(reloader, &reloader->daemon->config, round);
    if (!failure)
        return;
    failure = status_context(failure, "the configuration is reloaded, but the functions are not");
    answer_waiters(reloader, 0, round, failure);
    log_failure(failure);
}

static void on_loaded(void *owner)
{
    Reloader *reloader = owner;
    reloader->loader = NULL;
    adopt_draft(reloader);
    plan_cache_forget_failures(&reloader->daemon->plans);
    log_info("the functions are loaded");
    warmer_wake(reloader->daemon->warmer);
    answer_waiters(reloader, 0, reloader->loading_round, OK);
    if (reloader->accepted_round > reloader->loading_round)
        load_again(reloader);
}

/* ---- Reading a draft ---- */

static void start_round(Reloader *reloader);

/* On another thread. No draft is adopted meanwhile, so what it reads of the daemon stays as it is. */
static void read_draft(uv_work_t *work)
{
    Reloader *reloader = work->data;
    const Daemon *daemon = reloader->daemon;
    reloader->reading_failure = draft_read_again(&reloader->draft, &daemon->config, daemon->devices);
}

static Status accept_draft(Reloader *reloader)
{
    TRY(fleet_check_devices(&reloader->daemon->fleet, reloader->draft.devices));
    if (!reloader->loader)
        TRY(start_loader(reloader, &reloader->draft.config, reloader->started_round));
    reloader->draft_state = DRAFT_ACCEPTED;
    reloader->accepted_round = reloader->started_round;
    alarm_set(reloader->impatience, WAIT_FOR_FUNCTIONS);
    return OK;
}

static void on_draft_read(uv_work_t *work, int status)
{
    (void)status;
    Reloader *reloader = work->data;
    Status failure = reloader->reading_failure;
    if (!reloader->impatience) {
        status_free(failure);
        drop_draft(reloader);
        return;
    }
    failure = failure ? failure : accept_draft(reloader);
    if (failure) {
        drop_draft(reloader);
        answer_waiters(reloader, reloader->started_round, reloader->started_round, failure);
        log_failure(status_context(failure, "nothing was reloaded"));
    }
    if (reloader->asked_round > reloader->started_round)
        start_round(reloader);
}

static void start_round(Reloader *reloader)
{
    adopt_draft(reloader);
    reloader->started_round++;
    reloader->draft_state = DRAFT_READING;
    uv_queue_work(&reloader->daemon->loop, &reloader->reading, read_draft, on_draft_read);
}

static void on_waiter_cancelled(void *owner)
{
    ReloadWaiter *waiter = owner;
    TAILQ_REMOVE(&waiter->reloader->waiters, waiter, link);
    rpc_fail(waiter->call, rpc_cancelled());
}

void reloader_request(Reloader *reloader, RpcCall *call)
{
    reloader->asked_round = reloader->started_round + 1;
    if (call) {
        ReloadWaiter *waiter = NEW(rpc_call_arena(call), ReloadWaiter);
        *waiter = (ReloadWaiter){reloader, call, .round = reloader->asked_round};
        TAILQ_INSERT_TAIL(&reloader->waiters, waiter, link);
        rpc_call_set_owner(call, waiter, on_waiter_cancelled);
        caller_of(call)->outlasts_rights = true;
    }
    if (reloader->draft_state != DRAFT_READING)
        start_round(reloader);
}

void reloader_open(Reloader *reloader, Daemon *daemon)
{
    *reloader = (Reloader){.daemon = daemon, .reading.data = reloader};
    TAILQ_INIT(&reloader->waiters);
    reloader->impatience = alarm_create(&daemon->loop, adopt_draft, reloader);
    trim_kernel_cache(&daemon->config);
    /* Uploads can be served even if model_dir cannot. */
    Status failure = start_loader(reloader, &daemon->config, 0);
    if (failure) {
        log_failure(failure);
        registry_publish(&daemon->registry, NULL, 0, NULL);
        warmer_wake(daemon->warmer);
    }
}

void reloader_close(Reloader *reloader)
{
    if (reloader->loader)
        loader_cancel(reloader->loader);
    if (reloader->draft_state == DRAFT_ACCEPTED)
        drop_draft(reloader);
    alarm_free(reloader->impatience);
    reloader->impatience = NULL;
}
