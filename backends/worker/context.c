#include "backends/worker/context.h"

/* A workspace that one large request left behind is given up once many have done without it. */
enum { OVERSIZED_FACTOR = 4, OVERSIZED_FROM = 16 << 20, OVERSIZED_RUNS = 100 };

/* Fresh pages of the host's cost more than a kernel takes to fill them. So its larger kept tensors are
 * pooled, for as long as one part in HOST_POOL_SLACK of the pool is in use, and the rest is a small part of
 * the limit. */
enum { POOLED_ON_HOST_FROM = 128 << 10, HOST_POOL_SLACK = 5, HOST_IDLE_SHARE = 16 };

static void release_workspaces(DeviceContext *context)
{
    context_release(context, &context->workspace);
    context_release(context, &context->spare);
}

Status context_open(DeviceInfo *info, const WorkerFlags *flags, DeviceContext *out_context)
{
    const Backend *backend = backend_find(info->backend);
    if (!backend)
        return status_error(STATUS_INTERNAL, "no back end \"%s\"", info->backend);
    Device *device;
    TRY(backend->open(info, &device));
    int64_t largest = info->largest_allocation ? info->largest_allocation : info->memory;
    *out_context = (DeviceContext){
        .backend = backend,
        .device = device,
        .target = info->target,
        .flags = flags,
        .memory_limit = info->memory,
        .largest_allocation = largest,
        .pool = {backend, device, info->memory, .largest_chunk = largest},
    };
    Status status = info->preallocate ? memory_pool_preallocate(&out_context->pool) : OK;
    if (status)
        context_close(out_context);
    return status_context(status,
                          "cannot take the device's `memory` at once; lower it, or unset `preallocate`");
}

void context_close(DeviceContext *context)
{
    release_workspaces(context);
    memory_pool_close(&context->pool);
    context->backend->close(context->device);
}

static double mebibytes(int64_t bytes)
{
    return (double)bytes / (1 << 20);
}

static Status admit(const DeviceContext *context, int64_t bytes)
{
    if (bytes >= 0 && bytes <= context->memory_limit - context->memory_used)
        return OK;
    return status_error(STATUS_RESOURCE_EXHAUSTED,
                        "needs %.1f MiB of device memory, and %.1f MiB of %.1f MiB is free; send a smaller "
                        "request, free kept tensors, unload a function, or raise the device's `memory`",
                        mebibytes(bytes), mebibytes(context->memory_limit - context->memory_used),
                        mebibytes(context->memory_limit));
}

static void trim_host_pool(DeviceContext *context)
{
    MemoryPool *pool = &context->pool;
    int64_t in_use = pool->held_bytes - pool->free_bytes;
    if (in_use < pool->held_bytes / HOST_POOL_SLACK || pool->free_bytes > pool->limit / HOST_IDLE_SHARE)
        memory_pool_trim(pool);
}

void context_release(DeviceContext *context, DeviceMemory *memory)
{
    if (memory->piece)
        memory_pool_give_back(&context->pool, memory->piece);
    else if (memory->address.memory)
        context->backend->release(context->device, memory->address.memory, memory->bytes);
    if (memory->piece && context->backend->shares_host_memory)
        trim_host_pool(context);
    context->memory_used -= memory->bytes;
    *memory = (DeviceMemory){0};
}

/* Most of the host's own memory is not pooled unless it must be, since the rest of the machine has a use for
 * it. */
static Status take(DeviceContext *context, bool is_kept, DeviceMemory *memory)
{
    if (memory->bytes > context->largest_allocation)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "it allocates at most %.1f MiB at once",
                            mebibytes(context->largest_allocation));
    bool is_worth_pooling = is_kept && memory->bytes >= POOLED_ON_HOST_FROM;
    if (context->backend->shares_host_memory && !context->pool.is_fixed && !is_worth_pooling)
        return context->backend->allocate(context->device, memory->bytes, &memory->address.memory);
    return memory->bytes ? memory_pool_take(&context->pool, memory->bytes, &memory->piece, &memory->address)
                         : OK;
}

static Status allocate(DeviceContext *context, int64_t bytes, bool is_kept, DeviceMemory *out_memory)
{
    if (bytes > context->memory_limit - context->memory_used)
        release_workspaces(context);
    TRY(admit(context, bytes));
    DeviceMemory memory = {.bytes = bytes};
    TRY(status_context(take(context, is_kept, &memory), "cannot get %.1f MiB of device memory",
                       mebibytes(bytes)));
    *out_memory = memory;
    context->memory_used += bytes;
    return OK;
}

Status context_allocate(DeviceContext *context, int64_t bytes, DeviceMemory *out_memory)
{
    return allocate(context, bytes, false, out_memory);
}

Status context_allocate_kept(DeviceContext *context, int64_t bytes, DeviceMemory *out_memory)
{
    return allocate(context, bytes, true, out_memory);
}

Status context_reserve(DeviceContext *context, int64_t bytes, int64_t tensor_bytes)
{
    DeviceMemory *workspace = &context->workspace;
    bool oversized = workspace->bytes > OVERSIZED_FROM && workspace->bytes / OVERSIZED_FACTOR > bytes;
    context->oversized_runs = oversized ? context->oversized_runs + 1 : 0;
    if (workspace->bytes >= bytes && context->oversized_runs < OVERSIZED_RUNS &&
        tensor_bytes <= context->memory_limit - context->memory_used)
        return OK;

    release_workspaces(context);
    int64_t total = bytes;
    buffer_place(&total, tensor_bytes);
    TRY(admit(context, total));
    return context_allocate(context, bytes, workspace);
}

DeviceMemory context_lend_workspace(DeviceContext *context)
{
    DeviceMemory lent = context->workspace;
    context->workspace = context->spare;
    context->spare = (DeviceMemory){0};
    return lent;
}

/* Nothing watches whether the spare is still of use, so only a small one is kept. */
void context_restore_workspace(DeviceContext *context, DeviceMemory workspace)
{
    context_release(context, &context->spare);
    context->spare = context->workspace;
    context->workspace = workspace;
    if (context->spare.bytes > OVERSIZED_FROM)
        context_release(context, &context->spare);
}

bool context_shrink(DeviceContext *context)
{
    bool had_workspace = context->workspace.bytes > 0 || context->spare.bytes > 0;
    release_workspaces(context);
    return memory_pool_trim(&context->pool) || had_workspace;
}

Status context_copy_in(DeviceContext *context, DeviceAddress to, const void *from, int64_t bytes)
{
    return bytes ? context->backend->copy_in(context->device, to, from, bytes) : OK;
}

Status context_copy_out(DeviceContext *context, void *to, DeviceAddress from, int64_t bytes)
{
    return bytes ? context->backend->copy_out(context->device, to, from, bytes) : OK;
}
