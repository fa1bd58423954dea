/* The kernel cache as a whole: listing it, bounding it and clearing it. */
#include "daemon/cache/kernel_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "daemon/cache/entry.h"

#define ABANDONED_AFTER (600 * SECOND)

KernelCache kernel_cache_in(Arena *arena, const char *state_dir, int64_t max_size)
{
    return (KernelCache){arena_format(arena, "%s/kernels", state_dir), max_size};
}

static int compare_newest_first(const void *left, const void *right)
{
    const CacheEntry *a = left, *b = right;
    return (a->used_at < b->used_at) - (a->used_at > b->used_at);
}

/* It also removes drafts whose writers were killed. */
Status kernel_cache_scan(Arena *arena, const KernelCache *cache, CacheEntries *out_entries)
{
    *out_entries = (CacheEntries){0};
    DIR *folder = opendir(cache->folder);
    if (!folder)
        return errno == ENOENT ? OK : status_from_errno(errno, "cannot read %s", cache->folder);
    for (const struct dirent *file; (file = readdir(folder));) {
        struct stat about;
        if (fstatat(dirfd(folder), file->d_name, &about, 0) != 0 || !S_ISREG(about.st_mode))
            continue;
        CacheEntry entry = {.label = "", .bytes = about.st_size};
        entry.used_at = about.st_mtim.tv_sec * SECOND + about.st_mtim.tv_nsec;
        if (entry_key_from_name(file->d_name, &entry.key))
            LIST_PUSH(arena, *out_entries, entry);
        else if (strncmp(file->d_name, FILE_DRAFT_PREFIX, strlen(FILE_DRAFT_PREFIX)) == 0 &&
                 clock_calendar() - entry.used_at > ABANDONED_AFTER)
            unlinkat(dirfd(folder), file->d_name, 0);
    }
    closedir(folder);
    if (out_entries->count)
        qsort(out_entries->items, (size_t)out_entries->count, sizeof(CacheEntry), compare_newest_first);
    return OK;
}

Status kernel_cache_list(Arena *arena, const KernelCache *cache, CacheEntries *out_entries)
{
    TRY(kernel_cache_scan(arena, cache, out_entries));
    FOR_EACH (entry, *out_entries) {
        Arena contents = {0};
        const char *label = "";
        Bytes binary;
        status_free(entry_read(&contents, cache, entry->key, &label, &binary));
        entry->label = arena_string(arena, label, strlen(label));
        arena_free(&contents);
    }
    return OK;
}

/* Keeps the most recently used entries that fit in `room` bytes, and counts the others as it removes them. */
static Status remove_beyond(Arena *arena, const KernelCache *cache, int64_t room, int64_t *count,
                            int64_t *bytes)
{
    CacheEntries entries;
    TRY(kernel_cache_scan(arena, cache, &entries));
    FOR_EACH (entry, entries) {
        room -= entry->bytes;
        if (room >= 0)
            continue;
        const char *path = entry_path(arena, cache, entry->key);
        if (unlink(path) != 0 && errno != ENOENT)
            return status_from_errno(errno, "cannot remove %s", path);
        *count += 1;
        *bytes += entry->bytes;
    }
    return OK;
}

Status kernel_cache_trim(const KernelCache *cache)
{
    Arena arena = {0};
    int64_t count = 0, bytes = 0;
    Status status = remove_beyond(&arena, cache, cache->max_size, &count, &bytes);
    arena_free(&arena);
    return status;
}

Status kernel_cache_clear(const KernelCache *cache, int64_t *out_entries, int64_t *out_bytes)
{
    Arena arena = {0};
    *out_entries = *out_bytes = 0;
    Status status = remove_beyond(&arena, cache, -1, out_entries, out_bytes);
    arena_free(&arena);
    return status;
}
