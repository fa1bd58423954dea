#include "daemon/functions/registry.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/functions/built_in.h"
#include "daemon/functions/link.h"
#include "daemon/functions/restore.h"

#define TEMPORARY_LEASE (600 * SECOND)

static Shelf *find_shelf(const Registry *registry, const Client *client)
{
    FOR_EACH (shelf, registry->shelves)
        if ((*shelf)->owner == client)
            return *shelf;
    return NULL;
}

Shelf *registry_shelf(Registry *registry, const Client *client)
{
    Shelf *shelf = find_shelf(registry, client);
    if (shelf)
        return shelf;
    shelf = NEW(&registry->arena, Shelf);
    shelf_open(shelf, registry->loop, client);
    LIST_PUSH(&registry->arena, registry->shelves, shelf);
    if (!registry->restorer)
        shelf_resume(shelf);
    return shelf;
}

const Listings *registry_uploads_of(const Registry *registry, const Client *client)
{
    static Listings none = TAILQ_HEAD_INITIALIZER(none);
    const Shelf *shelf = find_shelf(registry, client);
    return shelf ? &shelf->listings : &none;
}

/* Until the uploads and model_dir have been read, nobody knows which names they hide. */
static Listing *find_visible(const Registry *registry, const Client *caller, const char *name)
{
    Listing *listing = listings_find(registry_uploads_of(registry, caller), caller, name);
    if (listing || !registry_is_ready(registry))
        return listing;
    listing = listings_find(&registry->model_dir, caller, name);
    return listing ? listing : listings_find(&registry->built_in, caller, name);
}

/* Removes the temporary uploads that were abandoned, and gives the time at which the next will be. */
static int64_t expire_on_shelf(Shelf *shelf, int64_t now, int64_t next_expiry)
{
    for (Listing *listing = TAILQ_FIRST(&shelf->listings), *next; listing; listing = next) {
        next = TAILQ_NEXT(listing, link);
        int64_t expiry = listing->origin == ORIGIN_TEMPORARY ? listing->used_at + TEMPORARY_LEASE : INT64_MAX;
        if (expiry <= now)
            listings_remove(&shelf->listings, listing);
        else if (expiry < next_expiry)
            next_expiry = expiry;
    }
    return next_expiry;
}

static void expire_temporaries(void *context)
{
    Registry *registry = context;
    int64_t now = clock_now(), next_expiry = INT64_MAX;
    FOR_EACH (shelf, registry->shelves)
        next_expiry = expire_on_shelf(*shelf, now, next_expiry);
    plan_cache_sweep(registry->plans);
    if (next_expiry != INT64_MAX)
        alarm_set(registry->expiry, next_expiry - now);
}

static void add_built_in(Registry *registry, SourceFile text)
{
    Arena scratch = {0};
    LoadedFile loaded = built_in_load(&scratch, text);
    log_failure(status_copy(loaded.failure));
    FOR_EACH (function, loaded.functions) {
        const char *name = (*function)->signature.name;
        listing_set_function(listings_add(&registry->built_in, ORIGIN_BUILT_IN, name, &loaded.file),
                             *function);
    }
    loaded_file_release(&loaded);
    arena_free(&scratch);
}

void registry_open(Registry *registry, uv_loop_t *loop, PlanCache *plans, ClientTable *clients,
                   const char *state_dir)
{
    *registry =
        (Registry){.loop = loop, .plans = plans, .expiry = alarm_create(loop, expire_temporaries, registry)};
    registry->state_dir = arena_format(&registry->arena, "%s", state_dir);
    TAILQ_INIT(&registry->model_dir);
    TAILQ_INIT(&registry->built_in);
    for (const SourceFile *text = built_in_files; text->name; text++)
        add_built_in(registry, *text);
    TAILQ_INIT(&registry->loaders);
    if (clients)
        restore_start(registry, clients);
}

void registry_end_restoring(Registry *registry)
{
    registry->restorer = NULL;
    link_uploads_again(registry);
    FOR_EACH (shelf, registry->shelves)
        shelf_resume(*shelf);
}

bool registry_is_ready(const Registry *registry)
{
    return registry->loaded && !registry->restorer;
}

void registry_close(Registry *registry)
{
    if (registry->restorer)
        restore_cancel(registry->restorer);
    listings_clear(&registry->model_dir);
    FOR_EACH (shelf, registry->shelves)
        listings_clear(&(*shelf)->listings);
    listings_clear(&registry->built_in);
    plan_cache_sweep(registry->plans);
    alarm_free(registry->expiry);
    arena_free(&registry->arena);
}

static Status find_version(const Registry *registry, const char *version, Listing **listing)
{
    Listing *highest = *listing;
    if (!version[0] || strcmp(version, highest->file.version) == 0)
        return OK;
    TAILQ_FOREACH(*listing, &registry->model_dir, link)
    if (highest->origin == ORIGIN_MODEL_DIR && strcmp((*listing)->name, highest->name) == 0 &&
        strcmp((*listing)->file.version, version) == 0)
        return OK;
    *listing = highest;
    if (!highest->function) /* its failure says more */
        return OK;
    return status_error(STATUS_NOT_FOUND, "no version \"%s\" of %s (version %s is served)", version,
                        highest->name, highest->file.version);
}

Status registry_find(Registry *registry, const Client *caller, const char *name, const char *version,
                     const Listing **out_listing)
{
    Listing *listing = find_visible(registry, caller, name);
    if (!registry_is_ready(registry) && (!listing || listing->origin != ORIGIN_TEMPORARY))
        return status_error(STATUS_UNAVAILABLE, "the daemon is still loading its models");
    if (!listing)
        return status_error(STATUS_NOT_FOUND, "no function \"%s\" (`computectl models` lists them)", name);
    TRY(find_version(registry, version, &listing));
    listing->used_at = clock_now();
    *out_listing = listing;
    return OK;
}

Status registry_find_ready(Registry *registry, const Client *caller, const char *name, const char *version,
                           const Listing **out_listing)
{
    TRY(registry_find(registry, caller, name, version, out_listing));
    if ((*out_listing)->function)
        return OK;
    if ((*out_listing)->schedules)
        return status_error(STATUS_NOT_FOUND, "%s is a file of schedules, and not a function", name);
    if ((*out_listing)->is_unloaded)
        return status_error(STATUS_NOT_FOUND, "%s is unloaded; an admin may load it again", name);
    return status_surely_failed(
        status_context(listing_explain(*out_listing, caller), "%s did not load", name));
}

/* `reach` says which functions the holder's blocks may apply to. */
static void add_schedules(Arena *arena, const Listing *holder, const char *name, StoredSchedule reach,
                          StoredSchedules *found)
{
    if (!holder->schedules)
        return;
    Names scheduled = holder->schedules->scheduled;
    StoredSchedule stored = {.is_for_function = reach.is_for_function && names_contain(scheduled, name)};
    FOR_EACH (callee, reach.callees)
        if (names_contain(scheduled, *callee))
            LIST_PUSH(arena, stored.callees, *callee);
    if (!stored.is_for_function && stored.callees.count == 0)
        return;
    SourceFile text = snapshot_text(holder->schedules);
    stored.file = (SourceFile){arena_format(arena, "%s", text.name), arena_copy(arena, text.bytes, text.size),
                               text.size};
    LIST_PUSH(arena, *found, stored);
}

StoredSchedules registry_find_schedules(Arena *arena, const Registry *registry, const Client *caller,
                                        const Listing *listing)
{
    const Function *function = listing->function;
    const Signature *signature = &function->signature;
    StoredSchedule all = {.is_for_function = true, .callees = signature->calls};
    StoredSchedule public = {.is_for_function = listing_is_public(listing)};
    for (int i = 0; i < function->callees.count; i++)
        if (!function->callees.items[i]->is_upload)
            LIST_PUSH(arena, public.callees, signature->calls.items[i]);
    StoredSchedules found = {0};
    const Listing *holder;
    const Listings *uploads = registry_uploads_of(registry, caller);
    TAILQ_FOREACH_REVERSE(holder, uploads, Listings, link)
    if (!holder->failure)
        add_schedules(arena, holder, signature->name, all, &found);
    TAILQ_FOREACH(holder, &registry->model_dir, link)
    add_schedules(arena, holder, signature->name, public, &found);
    return found;
}

static bool passes(const Listing *listing, ListingFilter filter)
{
    if (listing->origin == ORIGIN_TEMPORARY)
        return false;
    return filter == LIST_ALL || listing->function || (filter == LIST_FUNCTIONS && !listing->schedules);
}

static int compare_names(const void *a, const void *b)
{
    const Listing *left = *(const Listing *const *)a, *right = *(const Listing *const *)b;
    int order = strcmp(left->name, right->name);
    return order ? order : strverscmp(left->file.version, right->file.version);
}

void listings_sort(ListingList list)
{
    if (list.count > 1)
        qsort(list.items, (size_t)list.count, sizeof *list.items, compare_names);
}

/* A model's versions are seen or hidden together. */
static bool is_seen(const Registry *registry, const Client *caller, const Listing *listing)
{
    const Listing *seen = find_visible(registry, caller, listing->name);
    return seen && seen->origin == listing->origin;
}

ListingList registry_list(Arena *arena, const Registry *registry, const Client *caller, ListingFilter filter)
{
    ListingList list = {0};
    const Listings *const all[] = {registry_uploads_of(registry, caller), &registry->model_dir,
                                   &registry->built_in};
    for (int i = 0; i < COUNT_OF(all); i++) {
        const Listing *listing;
        TAILQ_FOREACH(listing, all[i], link)
        if (passes(listing, filter) && is_seen(registry, caller, listing))
            LIST_PUSH(arena, list, listing);
    }
    listings_sort(list);
    return list;
}
