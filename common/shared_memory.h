/* Memory that processes pass to one another as memfds. Seals keep a holder from shrinking one under another's
 * mapping. */
#pragma once

#include "common/bytes.h"

/* All zero holds nothing. */
typedef struct {
    void *data;
    size_t size;
    int file;
} SharedMemory;

/* Zeroed, writable and mapped, with its size sealed. `name` shows in /proc. */
MUST_USE Status shared_memory_create(const char *name, size_t size, SharedMemory *out_memory);

/* Maps all of a memfd, which may be empty. The caller keeps `file`; the result's is -1. */
MUST_USE Status shared_memory_map(int file, bool writable, SharedMemory *out_memory);

/* Unmaps it, and closes the file that `shared_memory_create` made. */
void shared_memory_close(SharedMemory *memory);

/* An empty memfd, for the caller to write, seal and close. */
MUST_USE Status shared_memory_begin(const char *name, int *out_file);

/* Fixes the size and the contents of a memfd that nobody has mapped for writing. */
MUST_USE Status shared_memory_seal(int file);

/* These make a memfd whose contents can never change. It is not mapped, and the caller closes it. */
MUST_USE Status shared_memory_from_bytes(const char *name, Bytes bytes, int *out_file);
MUST_USE Status shared_memory_from_file(const char *path, size_t limit, int *out_file); /* a regular file */
