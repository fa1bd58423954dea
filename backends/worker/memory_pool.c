#include "backends/worker/memory_pool.h"

#include <errno.h>
#include <stdlib.h>

#include "common/file.h"
#include "common/integer.h"

enum {
    PIECE_UNIT = 256,     /* what drivers align to, and vendor libraries prefer */
    CHUNK_UNIT = 2 << 20, /* a GPU's page */
    IDLE_SHARE = 8,       /* it does not grow while more than one part in this many of its limit lies idle */
};

/* The pieces of a chunk cover it, and no two free ones are neighbours. */
struct Piece {
    DeviceAddress address;
    int64_t bytes, chunk_bytes;
    Piece *before, *after;
    bool is_free;
    Piece *next_free;
};

static int64_t round_up(int64_t bytes, int64_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static void list_as_free(MemoryPool *pool, Piece *piece)
{
    piece->is_free = true;
    piece->next_free = pool->free_pieces;
    pool->free_pieces = piece;
    pool->free_bytes += piece->bytes;
}

static void unlist(MemoryPool *pool, Piece *piece)
{
    Piece **link = &pool->free_pieces;
    while (*link != piece)
        link = &(*link)->next_free;
    *link = piece->next_free;
    piece->is_free = false;
    pool->free_bytes -= piece->bytes;
}

/* The new chunk is first in the free list. */
static Status add_chunk(MemoryPool *pool, int64_t bytes)
{
    Piece *piece = malloc(sizeof *piece);
    if (!piece)
        return status_from_errno(ENOMEM, "cannot allocate device memory");
    *piece = (Piece){.bytes = bytes, .chunk_bytes = bytes};
    Status status = pool->backend->allocate(pool->device, bytes, &piece->address.memory);
    if (status) {
        free(piece);
        return status;
    }
    pool->held_bytes += bytes;
    list_as_free(pool, piece);
    return OK;
}

Status memory_pool_preallocate(MemoryPool *pool)
{
    pool->is_fixed = true;
    while (pool->held_bytes < pool->limit)
        TRY(add_chunk(pool, integer_min(pool->limit - pool->held_bytes, pool->largest_chunk)));
    return OK;
}

bool memory_pool_trim(MemoryPool *pool)
{
    int64_t held_before = pool->held_bytes;
    for (Piece *piece = pool->free_pieces, *next; piece && !pool->is_fixed; piece = next) {
        next = piece->next_free;
        if (piece->bytes < piece->chunk_bytes)
            continue;
        unlist(pool, piece);
        pool->backend->release(pool->device, piece->address.memory, piece->bytes);
        pool->held_bytes -= piece->bytes;
        free(piece);
    }
    return pool->held_bytes < held_before;
}

void memory_pool_close(MemoryPool *pool)
{
    pool->is_fixed = false;
    memory_pool_trim(pool);
}

/* The closest fit, or NULL. A small piece may not come from a large chunk, or it could keep that chunk from
 * ever being released. */
static Piece *find_free(const MemoryPool *pool, int64_t bytes)
{
    int64_t largest_chunk = pool->is_fixed ? INT64_MAX : round_up(bytes + bytes / 4, CHUNK_UNIT);
    Piece *best = NULL;
    for (Piece *piece = pool->free_pieces; piece; piece = piece->next_free)
        if (piece->bytes >= bytes && piece->chunk_bytes <= largest_chunk &&
            (!best || piece->bytes < best->bytes))
            best = piece;
    return best;
}

/* When the device is short, it asks again for no more than it must. */
static Status grow(MemoryPool *pool, int64_t bytes)
{
    if (pool->is_fixed)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "no free part of the preallocated memory is that large");
    int64_t usual = integer_min(round_up(bytes, CHUNK_UNIT), pool->largest_chunk);
    if (usual > pool->limit - pool->held_bytes || pool->free_bytes > pool->limit / IDLE_SHARE)
        memory_pool_trim(pool);
    Status status = add_chunk(pool, usual > pool->limit - pool->held_bytes ? bytes : usual);
    if (status_code(status) != STATUS_RESOURCE_EXHAUSTED)
        return status;
    status_free(status);
    memory_pool_trim(pool);
    return add_chunk(pool, bytes);
}

/* Without the memory to record the remainder, the piece just stays larger than it need be. */
static void cut_to(MemoryPool *pool, Piece *piece, int64_t bytes)
{
    Piece *rest = piece->bytes > bytes ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (Piece){
        .address = device_address_plus(piece->address, bytes),
        .bytes = piece->bytes - bytes,
        .chunk_bytes = piece->chunk_bytes,
        .before = piece,
        .after = piece->after,
    };
    if (rest->after)
        rest->after->before = rest;
    piece->after = rest;
    piece->bytes = bytes;
    list_as_free(pool, rest);
}

Status memory_pool_take(MemoryPool *pool, int64_t bytes, Piece **out_piece, DeviceAddress *out_address)
{
    Piece *piece = find_free(pool, bytes);
    if (!piece) {
        TRY(grow(pool, bytes));
        piece = pool->free_pieces;
    }
    unlist(pool, piece);
    cut_to(pool, piece, round_up(bytes, PIECE_UNIT));
    *out_piece = piece;
    *out_address = piece->address;
    return OK;
}

static void absorb_next(Piece *piece)
{
    Piece *next = piece->after;
    piece->bytes += next->bytes;
    piece->after = next->after;
    if (piece->after)
        piece->after->before = piece;
    free(next);
}

void memory_pool_give_back(MemoryPool *pool, Piece *piece)
{
    if (piece->after && piece->after->is_free) {
        unlist(pool, piece->after);
        absorb_next(piece);
    }
    if (piece->before && piece->before->is_free) {
        piece = piece->before;
        unlist(pool, piece);
        absorb_next(piece);
    }
    list_as_free(pool, piece);
}
