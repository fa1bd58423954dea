/* Changes to the registry's uploads, in memory. Whoever makes one that is not temporary has stored it first.
 */
#pragma once

#include "daemon/functions/registry.h"

/* What is to be kept of an uploaded file. */
typedef struct {
    Shelf *shelf;
    const FunctionFile *file;
    int64_t size;
    Functions functions;
    bool is_temporary;
    bool replaces_schedules; /* of an earlier file of that name, by `schedules` or by none */
    Snapshot *schedules;

    Names failed;   /* of a stored file: its names that cannot be served, */
    Status failure; /* and why; borrowed */
} Upload;

/* Those that it will be listed under, unless it is temporary. */
Names upload_names(Arena *arena, const Upload *upload);

/* Whether its owner has the rights and the room for it, while it still counts as arriving, and has the ops
 * that it calls. */
MUST_USE Status upload_check(Arena *arena, const Registry *registry, const Upload *upload);

/* Replaces the owner's uploads of the same names. Temporary ones are given names of their own instead. None
 * serves until the shelf is next linked. */
ListingList uploads_add(Arena *arena, Registry *registry, const Upload *upload);

/* The owner's upload that is meant by that name. */
MUST_USE Status uploads_find(const Registry *registry, const Shelf *shelf, const char *name,
                             const Listing **out_listing);

/* `name` is a listing's. It links the shelf again. */
void uploads_remove(Registry *registry, Shelf *shelf, const char *name);
