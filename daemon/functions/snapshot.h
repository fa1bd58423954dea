/* A copy of a file, which never changes. The functions that it defines share it with the models that call
 * them. */
#pragma once

#include "common/shared_memory.h"
#include "compiler/function.h"

typedef struct {
    Arena arena;
    int references;
    FunctionKind kind;
    const char *file_name; /* for messages */
    int memfd;             /* sealed */
    int64_t size;
    Hash hash;
    bool is_upload;

    /* Only of an op file */
    SharedMemory text;
    Names scheduled; /* the functions that it has schedules for, but does not define */
} Snapshot;

typedef LIST(Snapshot *) Snapshots;

/* The caller keeps `memfd`, and has one reference to the result even after a failure. */
MUST_USE Status snapshot_create(FunctionKind kind, const char *file_name, int memfd, Snapshot **out_snapshot);

/* Both are harmless to NULL. */
Snapshot *snapshot_retain(Snapshot *snapshot);
void snapshot_release(Snapshot *snapshot);

/* Borrows from the snapshot of an op file. */
SourceFile snapshot_text(const Snapshot *snapshot);
