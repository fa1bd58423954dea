/* A file and the further files that belong to it, laid end to end with an index after them. With no further
 * files, a bundle is just the first. docs/daemon.md gives the format, as stored uploads hold it. */
#pragma once

#include "common/bytes.h"

typedef struct {
    const char *name;
    int64_t offset, size;
} BundleEntry;

typedef LIST(BundleEntry) BundleEntries;

typedef struct {
    Bytes first;
    BundleEntries others; /* sorted by name */
} Bundle;

/* The result points into `whole`, and all its files lie within that. */
MUST_USE Status bundle_open(Arena *arena, Bytes whole, Bundle *out_bundle);

/* Or NULL. */
const BundleEntry *bundle_find(const Bundle *bundle, const char *name);

/* Its owner sets the first two fields, and appends each file's bytes to `file` itself. */
typedef struct {
    Arena *arena;
    int file;

    int64_t first_size;
    BundleEntries others;
} BundleWriter;

/* Ends the file that is being written, and begins a further one. */
MUST_USE Status bundle_begin_file(BundleWriter *writer, const char *name);

/* Ends the last, and writes the index. */
MUST_USE Status bundle_finish(BundleWriter *writer);

/* The most that a further file adds to a bundle, beyond its contents. */
int64_t bundle_overhead(const char *name);
