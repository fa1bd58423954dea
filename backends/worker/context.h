/* An open device, with the account of its memory. Everything that the worker allocates is admitted here. */
#pragma once

#include "backends/worker/memory_pool.h"

typedef struct {
    DeviceAddress address;
    int64_t bytes;
    Piece *piece; /* if it is the pool's */
} DeviceMemory;

/* Set from outside while a command runs; worker.h says what they do. */
typedef struct {
    atomic_bool stop, yield;
} WorkerFlags;

typedef struct {
    const Backend *backend;
    Device *device;
    Target target;
    const WorkerFlags *flags;
    int64_t memory_limit, memory_used, largest_allocation;
    MemoryPool pool;

    /* A run's slab and then its threads' scratch. One run goes at a time, so one workspace serves all. */
    DeviceMemory workspace;
    int oversized_runs; /* in a row that needed only a small part of it */
    DeviceMemory spare; /* the workspace of the runs that came while another was paused, for the next such */
} DeviceContext;

/* `flags` must outlive it. Leaves `info` as the back end found the device to be. */
MUST_USE Status context_open(DeviceInfo *info, const WorkerFlags *flags, DeviceContext *out_context);
void context_close(DeviceContext *context);

/* It may give up the workspace to make room. */
MUST_USE Status context_allocate(DeviceContext *context, int64_t bytes, DeviceMemory *out_memory);
/* The same for a kept tensor. One that replaces another, as a decoder's cache does at each step, is likely to
 * get that one's memory. */
MUST_USE Status context_allocate_kept(DeviceContext *context, int64_t bytes, DeviceMemory *out_memory);
void context_release(DeviceContext *context, DeviceMemory *memory);

/* Makes the workspace at least this large, leaving room for `tensor_bytes` of inputs and outputs. Its
 * contents may be lost. */
MUST_USE Status context_reserve(DeviceContext *context, int64_t bytes, int64_t tensor_bytes);

/* A paused run takes the workspace away with it, and later brings it back. */
DeviceMemory context_lend_workspace(DeviceContext *context);
void context_restore_workspace(DeviceContext *context, DeviceMemory workspace);

/* Gives up the workspace and what lies idle in the pool. Returns whether there was any of either. */
bool context_shrink(DeviceContext *context);

/* The back end's, but for any number of bytes, even none. */
MUST_USE Status context_copy_in(DeviceContext *context, DeviceAddress to, const void *from, int64_t bytes);
MUST_USE Status context_copy_out(DeviceContext *context, void *to, DeviceAddress from, int64_t bytes);
