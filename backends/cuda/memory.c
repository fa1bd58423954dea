#include "backends/cuda/memory.h"

#include <string.h>

enum { HALF_BYTES = 4 << 20 };

Status cuda_memory_allocate(Stream *stream, int64_t bytes, void **out_memory)
{
    CudaAddress address;
    TRY(stream_check(stream, stream->driver.cuMemAlloc_v2(&address, (size_t)bytes),
                     "take memory on the card"));
    *out_memory = (void *)(uintptr_t)address;
    return OK;
}

void cuda_memory_release(Stream *stream, void *memory)
{
    if (!memory)
        return;
    /* A failure is sticky, so the next call reports it. */
    status_free(stream_wait(stream));
    stream->driver.cuMemFree_v2((CudaAddress)(uintptr_t)memory);
}

Status staging_open(Staging *staging, Stream *stream)
{
    const Driver *driver = &stream->driver;
    void *memory;
    TRY(stream_check(stream, driver->cuMemHostAlloc(&memory, 2 * HALF_BYTES, 0), "pin memory for copies"));
    staging->memory = memory;
    for (int i = 0; i < COUNT_OF(staging->copied); i++)
        TRY(stream_check(
            stream,
            driver->cuEventCreate(&staging->copied[i], CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING),
            "make an event"));
    return OK;
}

void staging_close(Staging *staging, Stream *stream)
{
    for (int i = 0; i < COUNT_OF(staging->copied); i++)
        if (staging->copied[i])
            stream->driver.cuEventDestroy_v2(staging->copied[i]);
    if (staging->memory)
        stream->driver.cuMemFreeHost(staging->memory);
}

static char *current_half(const Staging *staging)
{
    return staging->memory + (size_t)staging->half * HALF_BYTES;
}

/* Leaves this half to the card, and waits until the card has done with the other. */
static Status change_halves(Staging *staging, Stream *stream)
{
    const Driver *driver = &stream->driver;
    TRY(stream_check(stream, driver->cuEventRecord(staging->copied[staging->half], stream->handle),
                     "record an event"));
    TRY(stream_check(stream, driver->cuEventSynchronize(staging->copied[!staging->half]), "wait for a copy"));
    staging->half = !staging->half;
    staging->filled = 0;
    return OK;
}

static int64_t piece_of(int64_t bytes)
{
    return bytes < HALF_BYTES ? bytes : HALF_BYTES;
}

Status staging_copy_in(Staging *staging, Stream *stream, CudaAddress to, const char *from, int64_t bytes)
{
    for (int64_t done = 0; done < bytes; done += HALF_BYTES) {
        int64_t piece = piece_of(bytes - done);
        if (staging->filled + piece > HALF_BYTES)
            TRY(change_halves(staging, stream));
        char *place = current_half(staging) + staging->filled;
        staging->filled += buffer_align(piece);
        memcpy(place, from + done, (size_t)piece);
        TRY(stream_check(stream,
                         stream->driver.cuMemcpyHtoDAsync_v2(to + done, place, (size_t)piece, stream->handle),
                         "copy to the card"));
    }
    return OK;
}

/* The stream puts this after any copy to the card that has yet to read the half. */
static Status start_copy_out(Staging *staging, Stream *stream, CudaAddress from, int64_t bytes)
{
    staging->filled = HALF_BYTES;
    return stream_check(
        stream,
        stream->driver.cuMemcpyDtoHAsync_v2(current_half(staging), from, (size_t)bytes, stream->handle),
        "copy from the card");
}

Status staging_copy_out(Staging *staging, Stream *stream, char *to, CudaAddress from, int64_t bytes)
{
    int64_t done = 0;
    TRY(start_copy_out(staging, stream, from, piece_of(bytes)));
    for (; bytes - done > HALF_BYTES; done += HALF_BYTES) {
        const char *arriving = current_half(staging);
        TRY(stream_wait(stream));
        staging->half = !staging->half;
        TRY(start_copy_out(staging, stream, from + done + HALF_BYTES, piece_of(bytes - done - HALF_BYTES)));
        memcpy(to + done, arriving, HALF_BYTES);
    }
    TRY(stream_wait(stream));
    memcpy(to + done, current_half(staging), (size_t)(bytes - done));
    staging->filled = 0;
    return OK;
}
