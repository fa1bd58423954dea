/* The other side: work that this process does on the card through NVIDIA's own libraries. */
#pragma once

#include "tests/gpu_check/network.h"
#include "tests/gpu_check/peer_calls.h"

typedef struct {
    Arena *arena;
    Driver driver;
    CudaDevice device;
    CudaContext context;
    CudaStream stream;
    CudaEvent start, stop;
    LIST(CudaAddress) allocations;
    CudaAddress workspace;
    size_t workspace_bytes;

    Status (*enqueue)(void *work); /* one run */
    void (*finish)(void *work);    /* may be NULL */
    void *work;
    CudaAddress answer;
    int64_t answer_count;
} Peer;

/* Opens the first card. FAILED_PRECONDITION or UNAVAILABLE, here and below, says that a library or the card
 * is absent. `peer_close` must follow, even after a failure. */
MUST_USE Status peer_open(Arena *arena, size_t workspace_bytes, Peer *out_peer);
void peer_close(Peer *peer);

/* Each gives an open peer its work. */
MUST_USE Status peer_copy(Peer *peer, const Array *array);
MUST_USE Status peer_cublas(Peer *peer, const Array *a, const Array *b);
MUST_USE Status peer_cudnn(Peer *peer, const Network *network, const Array *images);

MUST_USE Status peer_check(Peer *peer, const Expected *expected);

/* The mean of runs that follow one another, by the card's own clock. */
MUST_USE Status peer_time(Peer *peer, int runs, double *out_milliseconds);

/* Memory that lasts as long as the peer, and holds the array's values if it has any. */
MUST_USE Status peer_put(Peer *peer, const Array *array, CudaAddress *out_address);
