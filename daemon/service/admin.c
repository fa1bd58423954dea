/* ListCache, ClearCache and Reload. The kernel cache's folder may be large, so it is walked off the loop. */
#include "common/clock.h"
#include "daemon/daemon.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "proto/compute.pb-c.h"

typedef struct CacheErrand CacheErrand;

/* Makes the response on another thread, which has the call's arena to itself meanwhile. */
typedef Status CacheWork(Arena *arena, const CacheErrand *errand, ProtobufCMessage **out_response);

struct CacheErrand {
    uv_work_t request;
    RpcCall *call;
    KernelCache cache;
    int plan_count;
    CacheWork *work;
    Status failure;
    ProtobufCMessage *response;
};

static void do_errand(uv_work_t *request)
{
    CacheErrand *errand = request->data;
    errand->failure = errand->work(rpc_call_arena(errand->call), errand, &errand->response);
}

static void finish_errand(uv_work_t *request, int status)
{
    (void)status;
    CacheErrand *errand = request->data;
    if (errand->failure)
        rpc_fail(errand->call, errand->failure);
    else
        rpc_reply(errand->call, errand->response);
}

static void start_errand(Daemon *daemon, RpcCall *call, CacheWork *work)
{
    Arena *arena = rpc_call_arena(call);
    CacheErrand *errand = NEW(arena, CacheErrand);
    errand->request.data = errand;
    errand->call = call;
    errand->cache = kernel_cache_in(arena, daemon->config.state_dir, daemon->config.cache_max_size);
    errand->plan_count = daemon->plans.plan_count;
    errand->work = work;
    rpc_call_set_owner(call, errand, NULL);
    uv_queue_work(&daemon->loop, &errand->request, do_errand, finish_errand);
}

static Status list_kernels(Arena *arena, const CacheErrand *errand, ProtobufCMessage **out_response)
{
    CacheEntries entries = {0};
    TRY(kernel_cache_list(arena, &errand->cache, &entries));
    Compute__V1__ListCacheResponse *response =
        wire_message(arena, &compute__v1__list_cache_response__descriptor);
    response->max_bytes = (uint64_t)errand->cache.max_size;
    response->plans = (uint64_t)errand->plan_count;
    WIRE_REPEAT(arena, response, kernels, &compute__v1__list_cache_response__kernel__descriptor,
                entries.count);
    for (int i = 0; i < entries.count; i++) {
        Compute__V1__ListCacheResponse__Kernel *kernel = response->kernels[i];
        kernel->key = arena_alloc(arena, HASH_HEX_SIZE);
        hash_to_hex(entries.items[i].key, kernel->key);
        kernel->bytes = (uint64_t)entries.items[i].bytes;
        kernel->last_used = entries.items[i].used_at / SECOND;
        kernel->label = utf8_for_reply(arena, entries.items[i].label);
        response->total_bytes += kernel->bytes;
    }
    *out_response = &response->base;
    return OK;
}

static Status remove_kernels(Arena *arena, const CacheErrand *errand, ProtobufCMessage **out_response)
{
    int64_t kernels = 0, bytes = 0;
    TRY(kernel_cache_clear(&errand->cache, &kernels, &bytes));
    Compute__V1__ClearCacheResponse *response =
        wire_message(arena, &compute__v1__clear_cache_response__descriptor);
    response->kernels_removed = (uint64_t)kernels;
    response->bytes_removed = (uint64_t)bytes;
    *out_response = &response->base;
    return OK;
}

Status handle_list_cache(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    start_errand(context, call, list_kernels);
    return OK;
}

Status handle_clear_cache(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    Daemon *daemon = context;
    plan_cache_clear(&daemon->plans);
    start_errand(daemon, call, remove_kernels);
    return OK;
}

Status handle_reload(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    Daemon *daemon = context;
    reloader_request(&daemon->reloader, call);
    return OK;
}
