/* One client's folder of records, as it is now. */
#pragma once

#include "daemon/store/store.h"

#define FOLDER_DRAFT ".draft" /* a record that is being written */

typedef struct {
    Arena *arena;
    int file;
    StoredFiles files; /* the earliest first, with no sources */
    int64_t last_number;
} Folder;

/* Reads every header. Close the folder even after a failure. */
MUST_USE Status folder_open(Arena *arena, const char *path, Folder *out_folder);
void folder_close(Folder *folder);

/* For a record after all the others. */
const char *folder_next_label(const Folder *folder, const char *file_name);

/* Leaves `*out_file` at the start of the source. Close it even after a failure. */
MUST_USE Status folder_open_record(const Folder *folder, const char *label, RecordHeader *out_header,
                                   int *out_file);
MUST_USE Status folder_read_source(const Folder *folder, const char *label, int *out_memfd);
