/* Whole files and folders. Every failure names its path. */
#pragma once

#include "common/bytes.h"

/* Describes `error`, an errno value, as "CONTEXT: reason", under the nearest status code. */
MUST_USE __attribute__((returns_nonnull)) Status status_from_errno(int error, const char *format, ...)
    PRINTF_LIKE(2, 3);
#define status_from_errno(...) status_surely_failed(status_from_errno(__VA_ARGS__))

/* Reads to the end, so pipes and /proc will do. A NUL follows the bytes. More than `limit` of them is
 * RESOURCE_EXHAUSTED. */
MUST_USE Status file_read(Arena *arena, const char *path, size_t limit, Bytes *out_bytes);

/* The same from where an open file stands; `name` is for messages. */
MUST_USE Status file_read_open(Arena *arena, int file, const char *name, size_t limit, Bytes *out_bytes);
MUST_USE Status file_write_open(int file, const char *name, Bytes bytes);

/* Copies `size` bytes of `from`, which is called `name`, or fewer if it is cut meanwhile. */
MUST_USE Status file_copy_open(int from, const char *name, size_t size, int to);

/* Writes a hidden file beside `path` and renames it, so that readers see all or nothing. Its mode is 0600. */
MUST_USE Status file_publish(const char *path, Bytes bytes);
#define FILE_DRAFT_PREFIX ".draft-" /* of that hidden file, which a killed process leaves behind */

/* The same, and a power cut leaves the old file or the new. */
MUST_USE Status file_publish_durably(const char *path, Bytes bytes);

/* Links are followed. */
bool file_is_folder(const char *path);

/* Like `mkdir -p`. */
MUST_USE Status file_make_folders(const char *path, unsigned mode);

/* All of `path` before its last component; "." for a bare name. */
const char *file_folder(Arena *arena, const char *path);

/* Closes `*file` unless it is -1, and makes it -1. */
void file_close(int *file);

/* Waits until a read would not, but no later than `deadline`, a time of `clock_now`. */
bool file_is_readable_by(int file, int64_t deadline);
