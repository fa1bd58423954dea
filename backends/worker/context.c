#include "backends/worker/context.h"

/* A workspace that one large request left behind is given up once many have done without it. */
enum { OVERSIZED_FACTOR = 4, OVERSIZED_FROM = 16 << 20, OVERSIZED_RUNS = 100 };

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

void context_release(DeviceContext *context, DeviceMemory *memory)
{
    if (memory->data)
        context->backend->release(context->device, memory->data, memory->bytes);
    context->memory_used -= memory->bytes;
    *memory = (DeviceMemory){0};
}

Status context_allocate(DeviceContext *context, int64_t bytes, DeviceMemory *out_memory)
{
    if (bytes > context->memory_limit - context->memory_used)
        context_release(context, &context->workspace);
    TRY(admit(context, bytes));
    void *data;
    TRY(context->backend->allocate(context->device, bytes, &data));
    *out_memory = (DeviceMemory){data, bytes};
    context->memory_used += bytes;
    return OK;
}

Status context_reserve(DeviceContext *context, int64_t bytes, int64_t tensor_bytes)
{
    DeviceMemory *workspace = &context->workspace;
    bool oversized = workspace->bytes > OVERSIZED_FROM && workspace->bytes / OVERSIZED_FACTOR > bytes;
    context->oversized_runs = oversized ? context->oversized_runs + 1 : 0;
    if (workspace->data && workspace->bytes >= bytes && context->oversized_runs < OVERSIZED_RUNS &&
        tensor_bytes <= context->memory_limit - context->memory_used)
        return OK;

    context_release(context, workspace);
    int64_t total = bytes;
    buffer_place(&total, tensor_bytes);
    TRY(admit(context, total));
    return context_allocate(context, bytes, workspace);
}
