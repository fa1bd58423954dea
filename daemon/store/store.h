/* Uploads on disk: under state_dir/uploads, a folder for each client, and there a numbered record for each
 * file.
 *
 * A name belongs to the latest record that has it. So one rename commits an upload, however many names it
 * replaces, and the earlier records are tidied afterwards. A record that cannot be read is never deleted.
 *
 * These block, and so are not for the loop's thread. One client's calls must not overlap. */
#pragma once

#include "daemon/store/record.h"

typedef struct {
    const char *label;   /* its name in the folder */
    RecordHeader header; /* guessed from the label if it cannot be read */
    bool has_header;
    Names names; /* those of the header's that no later record has taken */
    Status failure;
    int source; /* a sealed memfd, or -1 after a failure */
} StoredFile;

typedef LIST(StoredFile) StoredFiles;

typedef struct {
    const char *client;
    StoredFiles files; /* the earliest first */
} StoredClient;

typedef LIST(StoredClient) StoredClients;

/* Reads and checks everything. What it cannot list, it logs. The caller frees the failures and sources. */
StoredClients store_read_all(Arena *arena, const char *state_dir);

/* These are durable once they succeed. After a failure or a kill, each name stands for the old or the new.
 * The header needs no size or hash. */
MUST_USE Status store_add(const char *state_dir, RecordHeader header, int source);
MUST_USE Status store_remove(const char *state_dir, const char *client, const char *name);
