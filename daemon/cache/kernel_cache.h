/* Compiled kernels on disk: one checksummed file each, named by a hash of the source and the toolchain.
 *
 * The folder is all the state there is, so any number of processes may use it at once. It only ever saves
 * time: a damaged entry is built again, and a failure to write is logged and otherwise harmless. Every call
 * blocks. */
#pragma once

#include "backends/backend.h"
#include "backends/executable.h"

typedef struct {
    const char *folder; /* made when first needed */
    int64_t max_size;   /* the least recently used entries go first */
} KernelCache;

typedef struct {
    int64_t kernels_compiled, cache_hits;
} CacheCounts;

typedef struct {
    Hash key;
    const char *label; /* the stage that it was first built for; "" if the entry is damaged */
    int64_t bytes;
    int64_t used_at; /* as `clock_calendar` */
} CacheEntry;

typedef LIST(CacheEntry) CacheEntries;

KernelCache kernel_cache_in(Arena *arena, const char *state_dir, int64_t max_size);

/* Fills in the keys of the plan's kernels, and fetches or builds every binary. It adds to `counts`, even if
 * it fails. A kernel that another process is building is waited for. */
MUST_USE Status kernel_cache_build(Arena *arena, const KernelCache *cache, const Backend *backend,
                                   const Target *target, Plan *plan, Executable *out_executable,
                                   CacheCounts *counts);

/* The most recently used first. */
MUST_USE Status kernel_cache_list(Arena *arena, const KernelCache *cache, CacheEntries *out_entries);

/* The same without reading them, so every label is "". */
MUST_USE Status kernel_cache_scan(Arena *arena, const KernelCache *cache, CacheEntries *out_entries);

/* Brings it within `max_size`. A build that adds entries does this itself. */
MUST_USE Status kernel_cache_trim(const KernelCache *cache);

MUST_USE Status kernel_cache_clear(const KernelCache *cache, int64_t *out_entries, int64_t *out_bytes);
