#include "daemon/functions/listings.h"

#include <string.h>

#include "common/clock.h"
#include "daemon/owned.h"

Listing *listings_add(Listings *listings, Origin origin, const char *name, const FunctionFile *file)
{
    Listing *listing = NEW_OWNED(Listing);
    Arena *arena = &listing->arena;
    listing->name = arena_format(arena, "%s", name);
    listing->file = (FunctionFile){
        .kind = file->kind,
        .name = arena_format(arena, "%s", file->name),
        .file_name = arena_format(arena, "%s", file->file_name),
        .version = arena_format(arena, "%s", file->version),
    };
    listing_add_steps(listing, file->steps);
    listing->origin = origin;
    listing->used_at = clock_now();
    TAILQ_INSERT_TAIL(listings, listing, link);
    return listing;
}

void listing_set_function(Listing *listing, Function *function)
{
    if (listing->function)
        listing->function->retired = true;
    function_release(listing->function);
    listing->function = function ? function_retain(function) : NULL;
}

void listings_remove(Listings *listings, Listing *listing)
{
    TAILQ_REMOVE(listings, listing, link);
    listing_set_function(listing, NULL);
    function_release(listing->unlinked);
    snapshot_release(listing->schedules);
    status_free(listing->failure);
    owned_free(listing);
}

void listings_clear(Listings *listings)
{
    for (Listing *listing = TAILQ_FIRST(listings), *next; listing; listing = next) {
        next = TAILQ_NEXT(listing, link);
        listings_remove(listings, listing);
    }
}

static bool is_visible(const Listing *listing, const Client *caller)
{
    if (!listing_is_public(listing))
        return listing->owner == caller;
    return caller == NOBODY || client_may_see(caller, listing->name);
}

static bool is_preferred(const Listing *listing, const Listing *other)
{
    if (!listing->function != !other->function)
        return listing->function;
    return strverscmp(listing->file.version, other->file.version) > 0;
}

Listing *listings_find(const Listings *listings, const Client *caller, const char *name)
{
    Listing *listing, *best = NULL;
    TAILQ_FOREACH(listing, listings, link)
    if (strcmp(listing->name, name) == 0 && is_visible(listing, caller) &&
        (!best || is_preferred(listing, best)))
        best = listing;
    return best;
}

void listing_add_steps(Listing *listing, Names steps)
{
    FOR_EACH (step, steps)
        if (!names_contain(listing->file.steps, *step))
            LIST_PUSH(&listing->arena, listing->file.steps, arena_format(&listing->arena, "%s", *step));
}

bool listing_hides_steps(const Listing *listing, const Client *client)
{
    FOR_EACH (step, listing->file.steps)
        if (!client_may_see(client, *step))
            return true;
    return false;
}

Status listing_explain(const Listing *listing, const Client *client)
{
    if (listing->failure && !listing->is_unloaded && listing_hides_steps(listing, client))
        return status_error(
            status_code(listing->failure),
            "the reason may concern a step that your `models` do not allow; the daemon's log has it");
    return status_copy(listing->failure);
}

bool listing_is_public(const Listing *listing)
{
    return listing->origin == ORIGIN_BUILT_IN || listing->origin == ORIGIN_MODEL_DIR;
}

bool listing_has_loaded(const Listing *listing)
{
    return listing->function || listing->schedules;
}
