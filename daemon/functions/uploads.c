#include "daemon/functions/uploads.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/functions/link.h"

Names upload_names(Arena *arena, const Upload *upload)
{
    Names names = {0};
    FOR_EACH (function, upload->functions)
        LIST_PUSH(arena, names, (*function)->signature.name);
    if (upload->schedules)
        LIST_PUSH(arena, names, upload->file->file_name);
    return names;
}

Status upload_check(Arena *arena, const Registry *registry, const Upload *upload)
{
    const Client *owner = upload->shelf->owner;
    TRY(client_permit_upload(owner));
    FOR_EACH (function, upload->functions) {
        Function *linked = NULL;
        TRY(link_upload(registry, owner, *function, &linked));
        function_release(linked);
    }
    Names names = upload_names(arena, upload);
    int beyond_arriving = names.count - 1;
    if (upload->replaces_schedules)
        LIST_PUSH(arena, names, upload->file->file_name);
    return shelf_check_room(upload->shelf, upload->is_temporary ? (Names){0} : names, beyond_arriving);
}

static void remove_named(Shelf *shelf, const char *name)
{
    Listing *listing = listings_find(&shelf->listings, shelf->owner, name);
    if (listing)
        listings_remove(&shelf->listings, listing);
}

static Listing *add(Arena *arena, Registry *registry, const Upload *upload, const char *name,
                    ListingList *added)
{
    /* No file or op has a slash in its name. */
    if (upload->is_temporary) {
        name = arena_format(arena, "temporary/%" PRIu64 "/%s", ++upload->shelf->temporary_count, name);
        alarm_set(registry->expiry, 0);
    }
    remove_named(upload->shelf, name);
    Origin origin = upload->is_temporary ? ORIGIN_TEMPORARY : ORIGIN_UPLOAD;
    Listing *listing = listings_add(&upload->shelf->listings, origin, name, upload->file);
    listing->owner = upload->shelf->owner;
    listing->upload_number = upload->shelf->upload_count;
    listing->upload_size = upload->size;
    LIST_PUSH(arena, *added, listing);
    return listing;
}

ListingList uploads_add(Arena *arena, Registry *registry, const Upload *upload)
{
    ListingList added = {0};
    upload->shelf->upload_count++;
    if (upload->replaces_schedules)
        remove_named(upload->shelf, upload->file->file_name);
    FOR_EACH (function, upload->functions) {
        (*function)->snapshot->is_upload = true;
        add(arena, registry, upload, (*function)->signature.name, &added)->unlinked =
            function_retain(*function);
    }
    if (upload->schedules)
        add(arena, registry, upload, upload->file->file_name, &added)->schedules =
            snapshot_retain(upload->schedules);
    FOR_EACH (name, upload->failed)
        add(arena, registry, upload, *name, &added)->failure = status_copy(upload->failure);
    return added;
}

/* Schedules loaded from NAME.op also answer to NAME, as a model or an op would. */
static const Listing *find_schedules(const Shelf *shelf, const char *name)
{
    const Listing *listing;
    TAILQ_FOREACH(listing, &shelf->listings, link)
    if (listing->schedules && strcmp(listing->file.name, name) == 0)
        return listing;
    return NULL;
}

Status uploads_find(const Registry *registry, const Shelf *shelf, const char *name,
                    const Listing **out_listing)
{
    const Listing *listing = listings_find(&shelf->listings, shelf->owner, name);
    *out_listing = listing ? listing : find_schedules(shelf, name);
    if (*out_listing)
        return OK;
    const Listing *public = listings_find(&registry->model_dir, shelf->owner, name);
    if (public)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "%s is not an upload: remove %s from model_dir and reload", name,
                            public->file.file_name);
    if (listings_find(&registry->built_in, shelf->owner, name))
        return status_error(STATUS_FAILED_PRECONDITION, "%s is not an upload: it is built in", name);
    return status_error(STATUS_NOT_FOUND, "you have no upload named \"%s\"", name);
}

void uploads_remove(Registry *registry, Shelf *shelf, const char *name)
{
    remove_named(shelf, name);
    link_shelf(registry, shelf);
}
