#include "daemon/functions/registry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/functions/built_in.h"
#include "daemon/owned.h"

#define TEMPORARY_LEASE (600 * SECOND)

static Listing *add_listing(Listings *listings, const char *name, const FunctionFile *file,
                            Function *function)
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
    listing->function = function ? function_retain(function) : NULL;
    listing->origin = ORIGIN_MODEL_DIR;
    listing->used_at = clock_now();
    TAILQ_INSERT_TAIL(listings, listing, link);
    return listing;
}

static void remove_listing(Registry *registry, Listings *listings, Listing *listing)
{
    TAILQ_REMOVE(listings, listing, link);
    if (listing->function) {
        listing->function->retired = true;
        plan_cache_sweep(registry->plans);
    }
    function_release(listing->function);
    status_free(listing->failure);
    owned_free(listing);
}

static void remove_all(Registry *registry, Listings *listings)
{
    for (Listing *listing = TAILQ_FIRST(listings), *next; listing; listing = next) {
        next = TAILQ_NEXT(listing, link);
        remove_listing(registry, listings, listing);
    }
}

static Listing *find_listing(const Listings *listings, uid_t caller, const char *name)
{
    Listing *listing;
    TAILQ_FOREACH(listing, listings, link)
    if (strcmp(listing->name, name) == 0 && (listing->origin < ORIGIN_UPLOAD || listing->owner == caller))
        return listing;
    return NULL;
}

static Listing *find_public(const Listings *listings, const char *name)
{
    return find_listing(listings, 0, name);
}

/* Until model_dir has been read, nobody knows which built-in names it hides. */
static Listing *find_visible(const Registry *registry, uid_t caller, const char *name)
{
    Listing *listing = find_listing(&registry->uploads, caller, name);
    if (!listing)
        listing = find_public(&registry->model_dir, name);
    return listing || !registry->loaded ? listing : find_public(&registry->built_in, name);
}

/* Removes the temporary uploads that were abandoned, and wakes again while any is left. */
static void expire_temporaries(void *context)
{
    Registry *registry = context;
    int64_t now = clock_now(), next_expiry = INT64_MAX;
    for (Listing *listing = TAILQ_FIRST(&registry->uploads), *next; listing; listing = next) {
        next = TAILQ_NEXT(listing, link);
        int64_t expiry = listing->origin == ORIGIN_TEMPORARY ? listing->used_at + TEMPORARY_LEASE : INT64_MAX;
        if (expiry <= now)
            remove_listing(registry, &registry->uploads, listing);
        else if (expiry < next_expiry)
            next_expiry = expiry;
    }
    if (next_expiry != INT64_MAX)
        alarm_set(registry->expiry, next_expiry - now);
}

static void add_built_in(Registry *registry, SourceFile text)
{
    Arena scratch = {0};
    LoadedFile loaded = {0};
    log_failure(built_in_load(&scratch, text, &loaded));
    FOR_EACH (function, loaded.functions)
        add_listing(&registry->built_in, (*function)->signature.name, &loaded.file, *function)->origin =
            ORIGIN_BUILT_IN;
    functions_release(&loaded.functions);
    arena_free(&scratch);
}

void registry_open(Registry *registry, uv_loop_t *loop, PlanCache *plans)
{
    *registry = (Registry){.plans = plans, .expiry = alarm_create(loop, expire_temporaries, registry)};
    TAILQ_INIT(&registry->model_dir);
    TAILQ_INIT(&registry->uploads);
    TAILQ_INIT(&registry->built_in);
    for (const SourceFile *text = built_in_files; text->name; text++)
        add_built_in(registry, *text);
}

void registry_close(Registry *registry)
{
    remove_all(registry, &registry->model_dir);
    remove_all(registry, &registry->uploads);
    remove_all(registry, &registry->built_in);
    alarm_free(registry->expiry);
}

Status registry_find(Registry *registry, uid_t caller, const char *name, const char *version,
                     const Listing **out_listing)
{
    Listing *listing = find_visible(registry, caller, name);
    if (!listing && !registry->loaded)
        return status_error(STATUS_UNAVAILABLE, "the daemon is still loading its models");
    if (!listing)
        return status_error(STATUS_NOT_FOUND, "no function \"%s\" (`computectl models` lists them)", name);
    if (version[0] && strcmp(version, listing->file.version) != 0)
        return status_error(STATUS_NOT_FOUND, "no version \"%s\" of %s (version %s is served)", version, name,
                            listing->file.version);
    listing->used_at = clock_now();
    *out_listing = listing;
    return OK;
}

Status registry_find_ready(Registry *registry, uid_t caller, const char *name, const char *version,
                           const Listing **out_listing)
{
    TRY(registry_find(registry, caller, name, version, out_listing));
    if ((*out_listing)->function)
        return OK;
    return status_error(status_code((*out_listing)->failure), "%s did not load: %s", name,
                        status_message((*out_listing)->failure));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const Listing *const *)a)->name, (*(const Listing *const *)b)->name);
}

ListingList registry_list(Arena *arena, const Registry *registry, uid_t caller, ListingFilter filter)
{
    ListingList list = {0};
    const Listings *const all[] = {&registry->uploads, &registry->model_dir, &registry->built_in};
    for (int i = 0; i < COUNT_OF(all); i++) {
        const Listing *listing;
        TAILQ_FOREACH(listing, all[i], link)
        if (listing->origin != ORIGIN_TEMPORARY && (listing->function || filter == LIST_ALL) &&
            find_visible(registry, caller, listing->name) == listing)
            LIST_PUSH(arena, list, listing);
    }
    if (list.count > 1)
        qsort(list.items, (size_t)list.count, sizeof *list.items, compare_names);
    return list;
}

/* Moves a function from an old listing to a new one, so that it is not retired with the old. */
static Listing *carry_over(Registry *registry, Listing *old, const FunctionFile *file)
{
    Listing *listing = add_listing(&registry->model_dir, old->name, file, NULL);
    listing->function = old->function;
    old->function = NULL;
    return listing;
}

static void publish_function(Registry *registry, Listings *old_listings, const FunctionFile *file,
                             Function *function)
{
    const char *name = function->signature.name;
    const Listing *rival = find_public(&registry->model_dir, name);
    Listing *old = find_public(old_listings, name);
    if (rival)
        log_warning("%s of %s is not served, because %s has that name too", name, file->file_name,
                    rival->file.file_name);
    else if (old && old->function && hash_equal(old->function->hash, function->hash))
        carry_over(registry, old, file);
    else
        add_listing(&registry->model_dir, name, file, function);
}

/* A model may move to a new version's folder, but ops are known only by the file that they came from. */
static bool would_replace(const FunctionFile *file, const Listing *old)
{
    return file->kind == old->file.kind && strcmp(file->name, old->file.name) == 0;
}

static void publish_failure(Registry *registry, Listings *old_listings, const LoadedFile *loaded)
{
    bool kept = false;
    Listing *old;
    TAILQ_FOREACH(old, old_listings, link)
    {
        if (old->function && would_replace(&loaded->file, old) &&
            !find_public(&registry->model_dir, old->name)) {
            carry_over(registry, old, &old->file)->failure = status_copy(loaded->failure);
            kept = true;
        }
    }
    if (!kept && !find_public(&registry->model_dir, loaded->file.name))
        add_listing(&registry->model_dir, loaded->file.name, &loaded->file, NULL)->failure =
            status_copy(loaded->failure);
    log_warning("%s did not load%s: %s", loaded->file.file_name, kept ? ", so what it replaces stays" : "",
                status_message(loaded->failure));
}

void registry_publish(Registry *registry, const LoadedFile *files, int count)
{
    Listings old = TAILQ_HEAD_INITIALIZER(old);
    TAILQ_CONCAT(&old, &registry->model_dir, link);
    for (int i = 0; i < count; i++)
        FOR_EACH (function, files[i].functions)
            publish_function(registry, &old, &files[i].file, *function);
    /* Failures come second, so that none takes a name from a function that works. */
    for (int i = 0; i < count; i++)
        if (files[i].failure)
            publish_failure(registry, &old, &files[i]);
    remove_all(registry, &old);
    registry->loaded = true;
}

const Listing *registry_add_upload(Registry *registry, uid_t owner, Origin origin, const FunctionFile *file,
                                   Function *function)
{
    const char *name = function->signature.name;
    /* No file or op has a slash in its name. */
    if (origin == ORIGIN_TEMPORARY)
        name = arena_format(&function->arena, "temporary/%" PRIu64 "/%s", ++registry->temporary_count, name);
    Listing *old = find_listing(&registry->uploads, owner, name);
    if (old)
        remove_listing(registry, &registry->uploads, old);
    Listing *listing = add_listing(&registry->uploads, name, file, function);
    listing->origin = origin;
    listing->owner = owner;
    if (origin == ORIGIN_TEMPORARY)
        alarm_set(registry->expiry, 0);
    return listing;
}

Status registry_remove_upload(Registry *registry, uid_t owner, const char *name)
{
    Listing *listing = find_listing(&registry->uploads, owner, name);
    if (listing) {
        remove_listing(registry, &registry->uploads, listing);
        return OK;
    }
    const Listing *public = find_public(&registry->model_dir, name);
    if (public)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "%s is not an upload: remove %s from model_dir and reload", name,
                            public->file.file_name);
    if (find_public(&registry->built_in, name))
        return status_error(STATUS_FAILED_PRECONDITION, "%s is not an upload: it is built in", name);
    return status_error(STATUS_NOT_FOUND, "you have no upload named \"%s\"", name);
}

void registry_measure_uploads(const Registry *registry, int *out_count, int64_t *out_bytes)
{
    *out_count = 0;
    *out_bytes = 0;
    const Listing *listing;
    TAILQ_FOREACH(listing, &registry->uploads, link)
    {
        ++*out_count;
        *out_bytes += listing->function->size;
    }
}
