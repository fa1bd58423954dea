#include "backends/worker/region.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "backends/buffer.h"
#include "common/file.h"

enum { SMALLEST_REGION = 16 << 10, MAX_IDLE_BYTES = 32 << 20, SIZES_PER_DOUBLING = 8 };

int64_t region_place(int64_t *end, int64_t bytes)
{
    return buffer_place(end, bytes);
}

/* Few distinct sizes, so that a request much like an earlier one finds its region. */
static int64_t region_size_for(int64_t bytes)
{
    int64_t step = SMALLEST_REGION;
    while (step < bytes / SIZES_PER_DOUBLING / 2)
        step *= 2;
    return bytes <= step ? step : (bytes + step - 1) / step * step;
}

/* Workers may keep it mapped for a while. Removing its pages makes that cost nothing. */
static void free_region(Region *region)
{
    madvise(region->memory.data, region->memory.size, MADV_REMOVE);
    shared_memory_close(&region->memory);
    free(region);
}

static Region *unlink_idle(RegionPool *pool, Region **link)
{
    Region *region = *link;
    *link = region->next_idle;
    region->next_idle = NULL;
    pool->idle_bytes -= (int64_t)region->memory.size;
    return region;
}

/* Frees all but the most recently used, which may add up to `bytes` and be `count` in number. */
static void keep_idle(RegionPool *pool, Region **from, int64_t bytes, int count)
{
    for (Region **link = from; *link;) {
        bytes -= (int64_t)(*link)->memory.size;
        if (bytes >= 0 && count-- > 0)
            link = &(*link)->next_idle;
        else
            free_region(unlink_idle(pool, link));
    }
}

static Region *reuse_region(RegionPool *pool, int64_t size)
{
    for (Region **link = &pool->idle; *link; link = &(*link)->next_idle) {
        int64_t found = (int64_t)(*link)->memory.size;
        if (found >= size && found / 2 <= size)
            return unlink_idle(pool, link);
    }
    return NULL;
}

static Status create_region(RegionPool *pool, int64_t size, Region **out_region)
{
    keep_idle(pool, &pool->idle, pool->limit - pool->taken_bytes - size, MAX_IDLE_REGIONS);
    Region *region = calloc(1, sizeof *region);
    if (!region)
        return status_from_errno(ENOMEM, "cannot make a region");
    region->id = ++pool->last_id;
    Status status = shared_memory_create("tensors", (size_t)size, &region->memory);
    if (status)
        free(region);
    else
        *out_region = region;
    return status;
}

Status region_take(RegionPool *pool, int64_t bytes, Region **out_region)
{
    if (bytes < 0 || bytes > pool->limit || bytes > INT64_MAX / 2)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "the inputs and outputs need %" PRId64
                            " bytes, and limits.max_buffered is %" PRId64,
                            bytes, pool->limit);
    if (bytes > pool->limit - pool->taken_bytes)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "requests in progress hold %" PRId64 " bytes, and this one's %" PRId64
                            " would pass limits.max_buffered; send fewer at once",
                            pool->taken_bytes, bytes);
    int64_t size = region_size_for(bytes);
    Region *region = reuse_region(pool, size);
    if (!region)
        TRY(create_region(pool, size, &region));
    pool->taken_bytes += (int64_t)region->memory.size;
    *out_region = region;
    return OK;
}

void region_charge(Region *region, int64_t *tally)
{
    region->tally = tally;
    *tally += (int64_t)region->memory.size;
}

/* The newest is kept whatever its size, so that a stream of large requests reuses it too. */
void region_give_back(RegionPool *pool, Region *region)
{
    if (region->tally)
        *region->tally -= (int64_t)region->memory.size;
    region->tally = NULL;
    pool->taken_bytes -= (int64_t)region->memory.size;
    pool->idle_bytes += (int64_t)region->memory.size;
    region->next_idle = pool->idle;
    pool->idle = region;
    keep_idle(pool, &region->next_idle, MAX_IDLE_BYTES, MAX_IDLE_REGIONS - 1);
}

void region_pool_trim(RegionPool *pool)
{
    keep_idle(pool, &pool->idle, 0, 0);
}
