#include "tests/gpu_check/peer.h"

enum { HEAD_START_FILLS = 16 };

#define CUDA(peer, call, ...) driver_check(&(peer)->driver, (peer)->driver.call(__VA_ARGS__), "call " #call)

Status peer_put(Peer *peer, const Array *array, CudaAddress *out_address)
{
    TRY(CUDA(peer, cuMemAlloc_v2, out_address, array_bytes(array)));
    LIST_PUSH(peer->arena, peer->allocations, *out_address);
    if (!array->values)
        return CUDA(peer, cuMemsetD8Async, *out_address, 0, array_bytes(array), peer->stream);
    return CUDA(peer, cuMemcpyHtoDAsync_v2, *out_address, array->values, array_bytes(array), peer->stream);
}

Status peer_open(Arena *arena, size_t workspace_bytes, Peer *peer)
{
    *peer = (Peer){.arena = arena, .workspace_bytes = workspace_bytes};
    TRY(driver_open(&peer->driver));
    TRY(CUDA(peer, cuDeviceGet, &peer->device, 0));
    TRY(CUDA(peer, cuDevicePrimaryCtxRetain, &peer->context, peer->device));
    TRY(CUDA(peer, cuCtxSetCurrent, peer->context));
    TRY(CUDA(peer, cuStreamCreate, &peer->stream, 0));
    TRY(CUDA(peer, cuEventCreate, &peer->start, 0));
    TRY(CUDA(peer, cuEventCreate, &peer->stop, 0));
    return peer_put(peer, &(Array){.rank = 1, .shape = {(int64_t)(workspace_bytes / sizeof(float))}},
                    &peer->workspace);
}

/* The libraries keep state that belongs to the context, so that is never released. */
void peer_close(Peer *peer)
{
    const Driver *driver = &peer->driver;
    if (peer->stream)
        driver->cuStreamSynchronize(peer->stream);
    if (peer->finish)
        peer->finish(peer->work);
    FOR_EACH (address, peer->allocations)
        driver->cuMemFree_v2(*address);
    if (peer->stop)
        driver->cuEventDestroy_v2(peer->stop);
    if (peer->start)
        driver->cuEventDestroy_v2(peer->start);
    if (peer->stream)
        driver->cuStreamDestroy_v2(peer->stream);
}

Status peer_check(Peer *peer, const Expected *expected)
{
    float *answer = NEW_ARRAY(peer->arena, float, peer->answer_count);
    TRY(peer->enqueue(peer->work));
    TRY(CUDA(peer, cuMemcpyDtoHAsync_v2, answer, peer->answer, peer->answer_count * sizeof *answer,
             peer->stream));
    TRY(CUDA(peer, cuStreamSynchronize, peer->stream));
    return expected_check(expected, answer, peer->answer_count);
}

/* The fills keep the card busy while the runs are queued, so the time is the card's and not the host's. The
 * first run is not timed. */
Status peer_time(Peer *peer, int runs, double *out_milliseconds)
{
    for (int i = 0; i < HEAD_START_FILLS; i++)
        TRY(CUDA(peer, cuMemsetD8Async, peer->workspace, 0, peer->workspace_bytes, peer->stream));
    TRY(peer->enqueue(peer->work));
    TRY(CUDA(peer, cuEventRecord, peer->start, peer->stream));
    for (int i = 0; i < runs; i++)
        TRY(peer->enqueue(peer->work));
    TRY(CUDA(peer, cuEventRecord, peer->stop, peer->stream));
    TRY(CUDA(peer, cuEventSynchronize, peer->stop));
    float milliseconds;
    TRY(CUDA(peer, cuEventElapsedTime, &milliseconds, peer->start, peer->stop));
    *out_milliseconds = milliseconds / (float)runs;
    return OK;
}

typedef struct {
    COPY_FUNCTIONS(LOADER_MEMBER)
    const Peer *peer;
    CudaAddress from;
} Copy;

static Status enqueue_copy(void *work)
{
    const Copy *copy = work;
    const Peer *peer = copy->peer;
    size_t bytes = peer->answer_count * sizeof(float);
    return driver_check(&peer->driver,
                        copy->cuMemcpyDtoDAsync_v2(peer->answer, copy->from, bytes, peer->stream), "copy");
}

Status peer_copy(Peer *peer, const Array *array)
{
    Copy *library = peer->work = NEW(peer->arena, Copy);
    const LoaderSymbol symbols[] = {COPY_FUNCTIONS(LOADER_SYMBOL)};
    TRY(loader_open("libcuda.so.1", false, symbols, COUNT_OF(symbols)));
    library->peer = peer;
    peer->enqueue = enqueue_copy;
    peer->answer_count = array_count(array);
    TRY(peer_put(peer, array, &library->from));
    return peer_put(peer, &(Array){.rank = 1, .shape = {peer->answer_count}}, &peer->answer);
}
