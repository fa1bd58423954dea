/* A file that a training writes, whole or not at all. */
#pragma once

#include <sys/stat.h>

#include "common/bytes.h"

typedef struct {
    const char *name; /* as the user gave it */
    const char *path; /* with links followed */
    bool exists;
    struct stat seen; /* when it was opened, or last written */
} Destination;

/* Fails now if writing it would fail later, short of a full disk. It leaves nothing behind. */
MUST_USE Status destination_open(Arena *arena, const char *name, Destination *out_destination);

/* Whether writing it would replace the file at `path`. */
bool destination_is(const Destination *destination, const char *path);

/* Whether someone else has written it since it was seen. */
bool destination_has_changed(const Destination *destination);

/* It is on the disk when this returns. A power cut before then leaves the old file or the new. */
MUST_USE Status destination_write(Destination *destination, Bytes contents);
