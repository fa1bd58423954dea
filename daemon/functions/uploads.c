/* The registry's uploads. */
#include <inttypes.h>
#include <string.h>

#include "daemon/functions/link.h"

static bool remove_named(Registry *registry, const Client *owner, const char *name)
{
    Listing *listing = listings_find(&registry->uploads, owner, name);
    if (listing)
        listings_remove(&registry->uploads, listing);
    return listing != NULL;
}

static Listing *add(Registry *registry, const Upload *upload, const char *name)
{
    remove_named(registry, upload->owner, name);
    Listing *listing = listings_add(
        &registry->uploads, upload->is_temporary ? ORIGIN_TEMPORARY : ORIGIN_UPLOAD, name, upload->file);
    listing->owner = upload->owner;
    return listing;
}

static Status add_function(Arena *arena, Registry *registry, const Upload *upload, Function *function,
                           ListingList *added)
{
    Function *linked = NULL;
    TRY(link_function(registry, upload->owner, function, &linked));
    const char *name = function->signature.name;
    /* No file or op has a slash in its name. */
    if (upload->is_temporary) {
        name = arena_format(arena, "temporary/%" PRIu64 "/%s", ++registry->temporary_count, name);
        alarm_set(registry->expiry, 0);
    }
    Listing *listing = add(registry, upload, name);
    listing_set_function(listing, linked);
    function->snapshot->is_upload = true;
    if (linked->callees.count > 0)
        listing->unlinked = function_retain(function);
    function_release(linked);
    LIST_PUSH(arena, *added, listing);
    return OK;
}

static void replace_schedules(Arena *arena, Registry *registry, const Upload *upload, ListingList *added)
{
    if (!upload->schedules) {
        remove_named(registry, upload->owner, upload->file->file_name);
        return;
    }
    Listing *listing = add(registry, upload, upload->file->file_name);
    listing->schedules = snapshot_retain(upload->schedules);
    LIST_PUSH(arena, *added, listing);
}

Status registry_add_upload(Arena *arena, Registry *registry, const Upload *upload, ListingList *out_added)
{
    /* Only a model can fail, and it is alone in its file. */
    FOR_EACH (function, upload->functions)
        TRY(add_function(arena, registry, upload, *function, out_added));
    if (upload->replaces_schedules)
        replace_schedules(arena, registry, upload, out_added);
    link_uploads_again(registry);
    return OK;
}

/* Schedules loaded from NAME.op also answer to NAME, as a model or an op would. */
static const char *full_name(const Registry *registry, const Client *owner, const char *name)
{
    const Listing *listing;
    TAILQ_FOREACH(listing, &registry->uploads, link)
    if (listing->schedules && listing->owner == owner && strcmp(listing->file.name, name) == 0)
        return listing->name;
    return name;
}

Status registry_remove_upload(Registry *registry, const Client *owner, const char *name)
{
    if (remove_named(registry, owner, name) ||
        remove_named(registry, owner, full_name(registry, owner, name))) {
        link_uploads_again(registry);
        return OK;
    }
    const Listing *public = listings_find(&registry->model_dir, owner, name);
    if (public)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "%s is not an upload: remove %s from model_dir and reload", name,
                            public->file.file_name);
    if (listings_find(&registry->built_in, owner, name))
        return status_error(STATUS_FAILED_PRECONDITION, "%s is not an upload: it is built in", name);
    return status_error(STATUS_NOT_FOUND, "you have no upload named \"%s\"", name);
}

/* A model that has lost an op still holds the ops' files, which may be listed no longer. */
static int64_t bytes_held(const Listing *listing)
{
    if (!listing->function)
        return listing->unlinked ? listing->unlinked->snapshot->size : listing->schedules->size;
    int64_t bytes = listing->function->snapshot->size;
    FOR_EACH (callee, listing->function->callees)
        bytes += listing->failure ? (*callee)->size : 0;
    return bytes;
}

void registry_measure_uploads(const Registry *registry, int *out_count, int64_t *out_bytes)
{
    *out_count = 0;
    *out_bytes = 0;
    const Listing *listing;
    TAILQ_FOREACH(listing, &registry->uploads, link)
    {
        ++*out_count;
        *out_bytes += bytes_held(listing);
    }
}
