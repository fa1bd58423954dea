/* One client's uploads: their listings, the room that they take, and their changes on the way to the disk. */
#pragma once

#include "daemon/functions/listings.h"
#include "daemon/loop.h"

/* It lives in its owner, who sets the first four fields. */
typedef struct ShelfChange {
    Status (*begin)(void *owner); /* once the changes before it are done; a failure skips `write` */
    Status (*write)(void *owner); /* on another thread */
    void (*done)(void *owner, Status failure);
    void *owner;

    struct Shelf *shelf;
    Status failure;
    TAILQ_ENTRY(ShelfChange) link;
} ShelfChange;

typedef struct Shelf {
    const Client *owner;
    Listings listings;                      /* the earliest first */
    uint64_t upload_count, temporary_count; /* so far */
    int arriving_count;
    int64_t arriving_bytes;

    uv_loop_t *loop;
    uv_work_t work;
    TAILQ_HEAD(, ShelfChange) changes;
    bool is_busy; /* no change may begin */
} Shelf;

/* It starts busy. */
void shelf_open(Shelf *shelf, uv_loop_t *loop, const Client *owner);
void shelf_resume(Shelf *shelf);

/* Changes are made one at a time, so memory and disk agree on their order. It may call back before it
 * returns. */
void shelf_change(Shelf *shelf, ShelfChange *change);

/* Whether the owner's quotas hold all that is arriving, and `extra_count` more names, in place of those that
 * are `replaced`. */
MUST_USE Status shelf_check_room(const Shelf *shelf, Names replaced, int extra_count);

/* What was loaded from files of that name, other than temporary ones. */
Names shelf_names_from_file(Arena *arena, const Shelf *shelf, const char *file_name);
