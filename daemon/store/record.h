/* One uploaded file as it rests on disk. docs/daemon.md gives the format, which later releases must read.
 * These block, and so are not for the loop's thread. */
#pragma once

#include "common/bytes.h"
#include "compiler/function.h"

typedef struct {
    const char *client, *file_name;
    Names names;             /* that it is listed under: some of its functions, and perhaps its schedules */
    bool replaces_schedules; /* those of earlier files of its name, even if it has none itself */
    int64_t size;            /* of the source */
    Hash hash;
} RecordHeader;

/* `label` is for messages. Damage is DATA_LOSS, and a later version of the format is FAILED_PRECONDITION. The
 * file is left at the start of the source. */
MUST_USE Status record_read_header(Arena *arena, int file, const char *label, RecordHeader *out_header);

/* Goes on to copy the source into a sealed memfd, and checks it. */
MUST_USE Status record_read_source(int file, const char *label, const RecordHeader *header, int *out_memfd);

/* Writes the header, and then all of `source` from `offset` on. */
MUST_USE Status record_write(int file, const char *label, const RecordHeader *header, int source,
                             int64_t offset);

/* Fills in the size and the hash. */
MUST_USE Status record_measure(int memfd, RecordHeader *header);
