/* Memory on the card, and copies to and from it. They pass through pinned memory, which the card reads and
 * writes by itself: the host works on one half of it while the card works on the other. */
#pragma once

#include "backends/cuda/stream.h"

typedef struct {
    char *memory;
    CudaEvent copied[2]; /* after the last copy that used each half */
    int half;            /* that is being filled */
    int64_t filled;      /* bytes of it, which small copies share so that none waits for another */
} Staging;

static inline CudaAddress cuda_address(DeviceAddress address)
{
    return (CudaAddress)(uintptr_t)address.memory + (CudaAddress)address.offset;
}

MUST_USE Status cuda_memory_allocate(Stream *stream, int64_t bytes, void **out_memory);
void cuda_memory_release(Stream *stream, void *memory);

/* Start with all zero, and close it even if this fails. */
MUST_USE Status staging_open(Staging *staging, Stream *stream);
void staging_close(Staging *staging, Stream *stream);

MUST_USE Status staging_copy_in(Staging *staging, Stream *stream, CudaAddress to, const char *from,
                                int64_t bytes);
MUST_USE Status staging_copy_out(Staging *staging, Stream *stream, char *to, CudaAddress from, int64_t bytes);
