/* Shared memory for the inputs and outputs of runs. The daemon reuses regions and workers keep them mapped,
 * so a steady stream of requests maps nothing and faults nothing in. Any region will do for any worker. */
#pragma once

#include "common/shared_memory.h"

enum { MAX_IDLE_REGIONS = 32 };

typedef struct Region {
    uint64_t id; /* never used again */
    SharedMemory memory;
    int64_t *tally; /* that counts its size while it is taken, or NULL */
    struct Region *next_idle;
} Region;

/* Start one as `RegionPool pool = {.limit = bytes}`. */
typedef struct {
    int64_t limit; /* on all regions together */
    int64_t taken_bytes, idle_bytes;
    uint64_t last_id;
    Region *idle; /* the most recently used first */
} RegionPool;

/* Finds a place for a tensor of `bytes` at or after `*end`, and moves `*end` past it. It saturates, and takes
 * a negative `bytes` for too many. */
int64_t region_place(int64_t *end, int64_t bytes);

/* A region of at least `bytes`, which still holds what its last user left. RESOURCE_EXHAUSTED over the limit.
 */
MUST_USE Status region_take(RegionPool *pool, int64_t bytes, Region **out_region);

/* Adds its size to `*tally` until it is given back. */
void region_charge(Region *region, int64_t *tally);

/* Only once no worker is running with it. */
void region_give_back(RegionPool *pool, Region *region);

/* Frees the idle regions, in the workers too. The pool stays usable. */
void region_pool_trim(RegionPool *pool);
