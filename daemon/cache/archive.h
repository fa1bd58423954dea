/* The kernel cache as one file, which docs/monitoring.md describes. It is made and read a part at a time, so
 * memory holds one kernel and one part. Every call blocks. */
#pragma once

#include "daemon/cache/kernel_cache.h"

/* Its owner zeroes it and sets `cache`. */
typedef struct {
    KernelCache cache;
    int64_t kernels; /* in the file so far */

    Arena arena, part_arena;
    CacheEntries entries;
    int next;
    enum { EXPORT_UNSTARTED, EXPORT_LISTED, EXPORT_ENDED } stage;
} CacheExport;

/* Gives at least `size` more bytes unless the file ends first, and none once it has. They last until the next
 * call. */
MUST_USE Status cache_export_next(CacheExport *export, size_t size, Bytes *out_bytes);
void cache_export_free(CacheExport *export);

/* Its owner zeroes it and sets `cache`. */
typedef struct {
    KernelCache cache;
    int64_t added, present, left_out;

    Arena arena;
    Text unread;
    int64_t room, used_at;
    enum { IMPORT_HEADER, IMPORT_KERNELS, IMPORT_ENDED } stage;
} CacheImport;

/* Takes the file's next bytes, and stores each kernel that is whole. It never displaces or replaces one. */
MUST_USE Status cache_import_feed(CacheImport *import, Bytes bytes);

/* Fails unless the whole file has come. */
MUST_USE Status cache_import_finish(const CacheImport *import);
void cache_import_free(CacheImport *import);
