/* An open device, with the account of its memory. Everything that the worker allocates is admitted here. */
#pragma once

#include "backends/backend.h"

typedef struct {
    void *data;
    int64_t bytes;
} DeviceMemory;

typedef struct {
    const Backend *backend;
    Device *device;
    int threads;
    int64_t memory_limit, memory_used;
    const atomic_bool *stop;

    /* A run's slab and then its threads' scratch. One run goes at a time, so one workspace serves all. */
    DeviceMemory workspace;
    int oversized_runs; /* in a row that needed only a small part of it */
} DeviceContext;

/* It may give up the workspace to make room. */
MUST_USE Status context_allocate(DeviceContext *context, int64_t bytes, DeviceMemory *out_memory);
void context_release(DeviceContext *context, DeviceMemory *memory);

/* Makes the workspace at least this large, leaving room for `tensor_bytes` of inputs and outputs. Its
 * contents may be lost. */
MUST_USE Status context_reserve(DeviceContext *context, int64_t bytes, int64_t tensor_bytes);
