/* Finding or building the binaries of a plan.
 *
 * Whoever builds a kernel holds a lock on one byte of a file beside the cache's folder, at an offset taken
 * from the key. A process first builds what it can lock without waiting, and waits for the rest only when it
 * holds no lock, so there is no deadlock. A lock ends with its process. Where there can be no lock, a kernel
 * may be built twice. */
#include "daemon/cache/kernel_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "daemon/cache/entry.h"

typedef LIST(const PlanKernel *) Kernels;

typedef struct {
    Arena *arena;
    const KernelCache *cache;
    const Backend *backend;
    const Target *target;
    const Plan *plan;
    Bytes *binaries;
    CacheCounts *counts;
    int locks;     /* the file, or -1 */
    Kernels batch; /* being compiled */
    bool write_failed;
} Build;

/* Returns false only if another process holds the lock. */
static bool set_lock(const Build *build, Hash key, int command, short type)
{
    uint64_t offset;
    memcpy(&offset, key.bytes, sizeof offset);
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(offset >> 2), .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(build->locks, command, &range)) == 0 ||
           (errno != EAGAIN && errno != EACCES);
}

static Bytes *binary_of(const Build *build, const PlanKernel *kernel)
{
    return &build->binaries[kernel - build->plan->kernels.items];
}

/* Damage is logged only on the last look, so that it is logged once. */
static bool fetch(Build *build, const PlanKernel *kernel, bool last_look)
{
    const char *label;
    Status status = entry_read(build->arena, build->cache, kernel->key, &label, binary_of(build, kernel));
    if (!status) {
        entry_touch(build->arena, build->cache, kernel->key);
        build->counts->cache_hits++;
        return true;
    }
    if (last_look && status_code(status) == STATUS_DATA_LOSS)
        log_warning("%s; building it again", status_message(status));
    status_free(status);
    return false;
}

static void note_write(Build *build, Status status)
{
    if (status && !build->write_failed)
        log_warning("kernels will not be cached: %s", status_message(status));
    build->write_failed |= status != OK;
    status_free(status);
}

static void keep_binary(void *context, int index, Bytes binary)
{
    Build *build = context;
    const PlanKernel *kernel = build->batch.items[index];
    *binary_of(build, kernel) = binary;
    build->counts->kernels_compiled++;
    note_write(build, entry_write(build->cache, kernel->key, kernel->label, binary));
    set_lock(build, kernel->key, F_OFD_SETLK, F_UNLCK);
}

/* Builds those of `wanted` that it can lock, and lists the others. Without `out_busy` it builds them all. */
static Status build_unclaimed(Build *build, Kernels wanted, Kernels *out_busy)
{
    build->batch = (Kernels){0};
    FOR_EACH (kernel, wanted) {
        if (!set_lock(build, (*kernel)->key, F_OFD_SETLK, F_WRLCK) && out_busy)
            LIST_PUSH(build->arena, *out_busy, *kernel);
        else if (fetch(build, *kernel, true))
            set_lock(build, (*kernel)->key, F_OFD_SETLK, F_UNLCK);
        else
            LIST_PUSH(build->arena, build->batch, *kernel);
    }
    KernelBatch batch = {build->batch.items, build->batch.count, keep_binary, build};
    return batch.count ? build->backend->compile(build->arena, build->target, &batch) : OK;
}

/* The other builder may fail, or be unable to write, and then it falls to us. */
static Status build_all(Build *build, Kernels missing)
{
    Kernels busy = {0};
    TRY(build_unclaimed(build, missing, &busy));
    FOR_EACH (kernel, busy) {
        set_lock(build, (*kernel)->key, F_OFD_SETLKW, F_WRLCK);
        set_lock(build, (*kernel)->key, F_OFD_SETLK, F_UNLCK);
    }
    return build_unclaimed(build, busy, NULL);
}

static Status build_missing(Build *build, Kernels missing)
{
    note_write(build, file_make_folders(build->cache->folder, 0700));
    const char *path = arena_format(build->arena, "%s.lock", build->cache->folder);
    build->locks = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    Status status = build_all(build, missing);
    file_close(&build->locks);
    note_write(build, kernel_cache_trim(build->cache));
    return status;
}

static const PlanKernel *first_alike(const Plan *plan, const PlanKernel *kernel)
{
    const PlanKernel *first = plan->kernels.items;
    while (!hash_equal(first->key, kernel->key))
        first++;
    return first;
}

Status kernel_cache_build(Arena *arena, const KernelCache *cache, const Backend *backend,
                          const Target *target, Plan *plan, Executable *out_executable, CacheCounts *counts)
{
    Bytes *binaries = NEW_ARRAY(arena, Bytes, plan->kernels.count);
    Build build = {arena, cache, backend, target, plan, binaries, counts, .locks = -1};
    Hash toolchain;
    TRY(backend->identify_toolchain(target, &toolchain));

    Kernels missing = {0};
    FOR_EACH (kernel, plan->kernels) {
        kernel->key = hash_extend_string(toolchain, kernel->source);
        if (first_alike(plan, kernel) == kernel && !fetch(&build, kernel, false))
            LIST_PUSH(arena, missing, kernel);
    }
    if (missing.count)
        TRY(build_missing(&build, missing));
    FOR_EACH (kernel, plan->kernels)
        *binary_of(&build, kernel) = *binary_of(&build, first_alike(plan, kernel));
    *out_executable = (Executable){plan, binaries};
    return OK;
}
