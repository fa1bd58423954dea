#include "daemon/functions/shelf.h"

#include <inttypes.h>
#include <string.h>

void shelf_open(Shelf *shelf, uv_loop_t *loop, const Client *owner)
{
    *shelf = (Shelf){.owner = owner, .loop = loop, .is_busy = true};
    TAILQ_INIT(&shelf->listings);
    TAILQ_INIT(&shelf->changes);
}

/* ---- Changes ---- */

static void write_change(uv_work_t *work)
{
    ShelfChange *change = work->data;
    change->failure = change->write(change->owner);
}

static void end_change(Shelf *shelf, ShelfChange *change)
{
    TAILQ_REMOVE(&shelf->changes, change, link);
    change->done(change->owner, change->failure);
}

static void on_written(uv_work_t *work, int cancelled)
{
    (void)cancelled;
    ShelfChange *change = work->data;
    Shelf *shelf = change->shelf;
    end_change(shelf, change);
    shelf_resume(shelf);
}

void shelf_resume(Shelf *shelf)
{
    shelf->is_busy = true;
    ShelfChange *change;
    while ((change = TAILQ_FIRST(&shelf->changes))) {
        change->failure = change->begin(change->owner);
        if (!change->failure) {
            shelf->work.data = change;
            uv_queue_work(shelf->loop, &shelf->work, write_change, on_written);
            return;
        }
        end_change(shelf, change);
    }
    shelf->is_busy = false;
}

void shelf_change(Shelf *shelf, ShelfChange *change)
{
    change->shelf = shelf;
    TAILQ_INSERT_TAIL(&shelf->changes, change, link);
    if (!shelf->is_busy)
        shelf_resume(shelf);
}

/* ---- Room ---- */

/* A model that has lost an op still holds the ops' files, which may be listed no longer. */
static int64_t bytes_of_lost_ops(const Listing *listing)
{
    int64_t bytes = 0;
    if (listing->function && listing->failure)
        FOR_EACH (callee, listing->function->callees)
            bytes += (*callee)->is_upload ? (*callee)->size : 0;
    return bytes;
}

Status shelf_check_room(const Shelf *shelf, Names replaced, int extra_count)
{
    int count = shelf->arriving_count + extra_count;
    int64_t bytes = shelf->arriving_bytes;
    uint64_t counted = 0; /* one upload's listings lie together, and share its bytes */
    const Listing *listing;
    TAILQ_FOREACH(listing, &shelf->listings, link)
    {
        if (names_contain(replaced, listing->name))
            continue;
        count++;
        bytes += (listing->upload_number != counted ? listing->upload_size : 0) + bytes_of_lost_ops(listing);
        counted = listing->upload_number;
    }
    const Client *owner = shelf->owner;
    if (count > owner->max_uploads)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "you would have more uploads than your `max_uploads` (%d); unload some",
                            owner->max_uploads);
    if (bytes > owner->upload_quota)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "your uploads would exceed your `upload_quota` (%" PRId64
                            " bytes); unload some, or use model_dir",
                            owner->upload_quota);
    return OK;
}

Names shelf_names_from_file(Arena *arena, const Shelf *shelf, const char *file_name)
{
    Names names = {0};
    const Listing *listing;
    TAILQ_FOREACH(listing, &shelf->listings, link)
    if (listing->origin == ORIGIN_UPLOAD && strcmp(listing->file.file_name, file_name) == 0)
        LIST_PUSH(arena, names, listing->name);
    return names;
}
