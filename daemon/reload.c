#include "daemon/reload.h"

#include <string.h>

#include "common/log.h"
#include "config/devices.h"
#include "daemon/cache/kernel_cache.h"
#include "daemon/daemon.h"
#include "proto/compute.pb-c.h"

struct ReloadWaiter {
    RpcCall *call;
    ReloadWaiters *list;
    TAILQ_ENTRY(ReloadWaiter) link;
};

static void start_round(Reloader *reloader);

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_listeners(const Config *a, const Config *b)
{
    bool same = a->listeners.count == b->listeners.count;
    for (int i = 0; same && i < a->listeners.count; i++)
        same = same_text(a->listeners.items[i].unix_path, b->listeners.items[i].unix_path);
    return same;
}

static bool same_device(const DeviceSpec *a, const DeviceSpec *b)
{
    return same_text(a->name, b->name) && same_text(a->isa, b->isa) && a->memory == b->memory &&
           a->preallocate == b->preallocate && devices_same_card(a->card, b->card) &&
           a->core_count == b->core_count &&
           (a->core_count == 0 || memcmp(a->cores, b->cores, a->core_count * sizeof *a->cores) == 0);
}

static bool same_devices(const Config *a, const Config *b)
{
    bool same = a->finds_gpus == b->finds_gpus && a->devices.count == b->devices.count;
    for (int i = 0; same && i < a->devices.count; i++)
        same = same_device(&a->devices.items[i], &b->devices.items[i]);
    return same;
}

static Status check_reloadable(const Config *old, const Config *fresh)
{
    const struct {
        const char *setting;
        bool unchanged;
    } fixed[] = {
        {"listen", same_listeners(old, fresh)},
        {"state_dir", same_text(old->state_dir, fresh->state_dir)},
        {"clients", fresh->has_clients || !old->has_clients},
        {"devices", same_devices(old, fresh)},
        {"limits.max_request", old->limits.max_request == fresh->limits.max_request},
        {"limits.max_buffered", old->limits.max_buffered == fresh->limits.max_buffered},
    };
    for (int i = 0; i < COUNT_OF(fixed); i++)
        if (!fixed[i].unchanged)
            return status_error(STATUS_FAILED_PRECONDITION, "%s has changed, which takes a restart",
                                fixed[i].setting);
    return OK;
}

/* Consumes `failure`. */
static void end_round(Reloader *reloader, Status failure)
{
    reloader->loader = NULL;
    for (ReloadWaiter *waiter = TAILQ_FIRST(&reloader->current), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        Compute__V1__ReloadResponse response = COMPUTE__V1__RELOAD_RESPONSE__INIT;
        if (failure)
            rpc_fail(waiter->call, status_copy(failure));
        else
            rpc_reply(waiter->call, &response.base);
    }
    TAILQ_INIT(&reloader->current);
    log_failure(status_context(failure, "nothing was reloaded"));
    if (reloader->is_due)
        start_round(reloader);
}

static void on_loaded(void *owner)
{
    Reloader *reloader = owner;
    plan_cache_forget_failures(&reloader->daemon->plans);
    log_info("the functions are loaded");
    end_round(reloader, OK);
}

static Status start_loader(Reloader *reloader, const char *folder)
{
    Daemon *daemon = reloader->daemon;
    return loader_start(&daemon->registry, &daemon->compiles, folder, on_loaded, reloader, &reloader->loader);
}

/* Compiles keep the cache within its bound, so this is only for a bound that may have been lowered. */
static void trim_kernel_cache(const Config *config)
{
    Arena arena = {0};
    KernelCache cache = kernel_cache_in(&arena, config->state_dir, config->cache_max_size);
    log_failure(kernel_cache_trim(&cache));
    arena_free(&arena);
}

static Status adopt_config(Reloader *reloader, Arena *arena)
{
    Daemon *daemon = reloader->daemon;
    Config fresh;
    TRY(config_load(arena, daemon->config.path, &fresh));
    TRY(check_reloadable(&daemon->config, &fresh));
    TRY(start_loader(reloader, fresh.model_dir));
    if (fresh.cache_max_size < daemon->config.cache_max_size)
        trim_kernel_cache(&fresh);
    Arena old = daemon->config_arena;
    daemon->config_arena = *arena;
    pthread_mutex_lock(&daemon->clients.lock);
    daemon->config = fresh;
    client_table_update(&daemon->clients);
    pthread_mutex_unlock(&daemon->clients.lock);
    *arena = old;
    return OK;
}

static void start_round(Reloader *reloader)
{
    reloader->is_due = false;
    TAILQ_CONCAT(&reloader->current, &reloader->next, link);
    ReloadWaiter *waiter;
    TAILQ_FOREACH(waiter, &reloader->current, link)
    waiter->list = &reloader->current;

    Arena arena = {0};
    Status failure = adopt_config(reloader, &arena);
    arena_free(&arena);
    if (failure)
        end_round(reloader, failure);
}

static void on_waiter_cancelled(void *owner)
{
    ReloadWaiter *waiter = owner;
    TAILQ_REMOVE(waiter->list, waiter, link);
    rpc_fail(waiter->call, rpc_cancelled());
}

void reloader_request(Reloader *reloader, RpcCall *call)
{
    if (call) {
        ReloadWaiter *waiter = NEW(rpc_call_arena(call), ReloadWaiter);
        *waiter = (ReloadWaiter){.call = call, .list = &reloader->next};
        TAILQ_INSERT_TAIL(waiter->list, waiter, link);
        rpc_call_set_owner(call, waiter, on_waiter_cancelled);
    }
    reloader->is_due = true;
    if (!reloader->loader)
        start_round(reloader);
}

void reloader_open(Reloader *reloader, Daemon *daemon)
{
    *reloader = (Reloader){.daemon = daemon};
    TAILQ_INIT(&reloader->current);
    TAILQ_INIT(&reloader->next);
    trim_kernel_cache(&daemon->config);
    /* Uploads can be served even if model_dir cannot. */
    Status failure = start_loader(reloader, daemon->config.model_dir);
    if (failure) {
        log_failure(failure);
        registry_publish(&daemon->registry, NULL, 0);
    }
}

void reloader_close(Reloader *reloader)
{
    if (reloader->loader)
        loader_cancel(reloader->loader);
}
