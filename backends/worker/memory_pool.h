/* Device memory that is taken from the back end in chunks and handed out in pieces, since a driver's own
 * allocations are slow and wait for the device. Work runs in order, so a piece can be used again at once. */
#pragma once

#include "backends/backend.h"

typedef struct Piece Piece;

/* Start one by setting the first four. */
typedef struct {
    const Backend *backend;
    Device *device;
    int64_t limit, largest_chunk;

    bool is_fixed; /* it took all its memory at the start, and neither grows nor shrinks */
    int64_t held_bytes, free_bytes;
    Piece *free_pieces;
} MemoryPool;

/* Takes the whole limit now, and fixes the pool. */
MUST_USE Status memory_pool_preallocate(MemoryPool *pool);

/* `bytes` is from 1 to `largest_chunk`. The piece still holds what its last user left. */
MUST_USE Status memory_pool_take(MemoryPool *pool, int64_t bytes, Piece **out_piece,
                                 DeviceAddress *out_address);
void memory_pool_give_back(MemoryPool *pool, Piece *piece);

/* Releases the chunks that are wholly free, unless it is fixed. Returns whether there were any. */
bool memory_pool_trim(MemoryPool *pool);

/* Once every piece is back. */
void memory_pool_close(MemoryPool *pool);
