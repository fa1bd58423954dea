/* The files of the kernel cache. */
#pragma once

#include "daemon/cache/kernel_cache.h"

const char *entry_path(Arena *arena, const KernelCache *cache, Hash key);

/* Whether `name` is that of an entry's file. */
bool entry_key_from_name(const char *name, Hash *out_key);

/* NOT_FOUND if there is none, and DATA_LOSS if it is damaged or of another version. */
MUST_USE Status entry_read(Arena *arena, const KernelCache *cache, Hash key, const char **out_label,
                           Bytes *out_binary);
MUST_USE Status entry_write(const KernelCache *cache, Hash key, const char *label, Bytes binary);

/* Marks it as used just now, where the folder allows. */
void entry_touch(Arena *arena, const KernelCache *cache, Hash key);
void entry_set_used_at(Arena *arena, const KernelCache *cache, Hash key, int64_t time);

/* Of the file that `entry_write` would make. */
int64_t entry_size(const char *label, Bytes binary);
