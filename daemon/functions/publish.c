/* Replaces the listings of model_dir with what a loader found there, and withdraws them. */
#include <string.h>

#include "common/log.h"
#include "daemon/functions/link.h"

typedef struct {
    Registry *registry;
    Listings old;
} Publisher;

static Listing *add(Publisher *publisher, const char *name, const FunctionFile *file)
{
    return listings_add(&publisher->registry->model_dir, ORIGIN_MODEL_DIR, name, file);
}

static const Listing *find_published(const Publisher *publisher, const char *name)
{
    return listings_find(&publisher->registry->model_dir, NOBODY, name);
}

static Listing *find_version(const Listings *listings, const char *name, const char *version)
{
    Listing *listing;
    TAILQ_FOREACH(listing, listings, link)
    if (strcmp(listing->name, name) == 0 && strcmp(listing->file.version, version) == 0)
        return listing;
    return NULL;
}

/* NULL unless something else has the name, and that is not just another version. */
static const Listing *find_rival(const Publisher *publisher, const char *name, const FunctionFile *file)
{
    const Listing *rival = find_published(publisher, name);
    if (rival && function_files_are_versions(&rival->file, file))
        return find_version(&publisher->registry->model_dir, name, file->version);
    return rival;
}

static bool is_free(const Publisher *publisher, const char *name, const FunctionFile *file)
{
    const Listing *rival = find_rival(publisher, name, file);
    if (rival)
        log_warning("%s of %s is not served, because %s has that name too", name, file->file_name,
                    rival->file.file_name);
    return !rival;
}

/* Moves what an old listing stands for to a new one, so that it is not retired with the old. */
static Listing *carry_over(Publisher *publisher, Listing *old, const FunctionFile *file)
{
    Listing *listing = add(publisher, old->name, file);
    listing->function = old->function;
    listing->schedules = old->schedules;
    old->function = NULL;
    old->schedules = NULL;
    return listing;
}

static void publish_function(Publisher *publisher, const FunctionFile *file, Function *function)
{
    const char *name = function->signature.name;
    if (!is_free(publisher, name, file))
        return;
    Listing *old = find_version(&publisher->old, name, file->version);
    if (old && old->function && function_is_same(old->function, function))
        carry_over(publisher, old, file);
    else
        listing_set_function(add(publisher, name, file), function);
}

/* A model may move to a new version's folder, but ops are known only by the file that they came from. */
static bool would_replace(const FunctionFile *file, const Listing *old)
{
    return file->kind == old->file.kind && strcmp(file->name, old->file.name) == 0;
}

/* While some version of a model serves, a failed one keeps only its own older self. */
static void publish_failure(Publisher *publisher, const FunctionFile *file, Status failure)
{
    const Listing *sibling = find_published(publisher, file->name);
    bool kept = false, has_sibling = sibling && sibling->function && !sibling->failure &&
                                     function_files_are_versions(&sibling->file, file);
    Listing *old;
    TAILQ_FOREACH(old, &publisher->old, link)
    {
        if (!listing_has_loaded(old) || !would_replace(file, old) ||
            find_rival(publisher, old->name, &old->file) ||
            (has_sibling && strcmp(old->file.version, file->version) != 0))
            continue;
        Listing *listing = carry_over(publisher, old, &old->file);
        listing->failure = status_copy(failure);
        listing_add_steps(listing, file->steps);
        kept = true;
    }
    if (!kept && !find_rival(publisher, file->name, file))
        add(publisher, file->name, file)->failure = status_copy(failure);
    log_warning("%s did not load%s: %s", file->file_name, kept ? ", so what it replaces stays" : "",
                status_message(failure));
}

static void publish_self_contained(Publisher *publisher, const LoadedFile *loaded)
{
    FOR_EACH (function, loaded->functions)
        if ((*function)->signature.calls.count == 0)
            publish_function(publisher, &loaded->file, *function);
    const char *name = loaded->file.file_name;
    if (loaded->schedules && is_free(publisher, name, &loaded->file))
        add(publisher, name, &loaded->file)->schedules = snapshot_retain(loaded->schedules);
}

static void publish_caller(Publisher *publisher, const FunctionFile *file, const Function *model)
{
    Function *linked = NULL;
    Status failure = link_function(publisher->registry, NOBODY, model, &linked);
    if (failure)
        publish_failure(publisher, file, failure);
    else
        publish_function(publisher, file, linked);
    function_release(linked);
    status_free(failure);
}

static void publish_failures(Publisher *publisher, const LoadedFile *files, int count, FunctionKind kind)
{
    for (int i = 0; i < count; i++)
        if (files[i].failure && files[i].file.kind == kind)
            publish_failure(publisher, &files[i].file, files[i].failure);
}

static void take_old(Publisher *publisher, const Names *only)
{
    Listings *listings = &publisher->registry->model_dir;
    for (Listing *listing = TAILQ_FIRST(listings), *next; listing; listing = next) {
        next = TAILQ_NEXT(listing, link);
        if (only && !names_contain(*only, listing->file.name))
            continue;
        TAILQ_REMOVE(listings, listing, link);
        TAILQ_INSERT_TAIL(&publisher->old, listing, link);
    }
}

void registry_publish(Registry *registry, const LoadedFile *files, int count, const Names *only)
{
    Publisher publisher = {registry, TAILQ_HEAD_INITIALIZER(publisher.old)};
    take_old(&publisher, only);
    for (int i = 0; i < count; i++)
        publish_self_contained(&publisher, &files[i]);
    /* Failures come second, so that none takes a name from a function that works. */
    publish_failures(&publisher, files, count, FUNCTION_OP);
    /* Only now is every op known, with the old ones that stay because their replacements failed. */
    for (int i = 0; i < count; i++)
        FOR_EACH (function, files[i].functions)
            if ((*function)->signature.calls.count > 0)
                publish_caller(&publisher, &files[i].file, *function);
    publish_failures(&publisher, files, count, FUNCTION_ONNX);
    listings_clear(&publisher.old);
    registry->loaded = true;
    link_uploads_again(registry);
}

/* ---- Withdrawing ---- */

static void stop_serving(Listing *listing, Status reason)
{
    listing_set_function(listing, NULL);
    snapshot_release(listing->schedules);
    listing->schedules = NULL;
    status_free(listing->failure);
    listing->failure = reason;
}

static void withdraw(Registry *registry, const char *name)
{
    Listing *listing;
    TAILQ_FOREACH(listing, &registry->model_dir, link)
    {
        if (strcmp(listing->name, name) == 0) {
            listing->is_unloaded = true;
            stop_serving(listing, status_error(STATUS_NOT_FOUND, "unloaded"));
        } else if (listing->function && names_contain(listing->file.steps, name)) {
            stop_serving(listing, status_error(STATUS_NOT_FOUND, "its step %s is unloaded", name));
        }
    }
    log_info("%s is unloaded", name);
}

/* By an ensemble that serves, and is not itself among `leaving`. */
static bool is_used(const Registry *registry, const char *step, Names leaving)
{
    const Listing *listing;
    TAILQ_FOREACH(listing, &registry->model_dir, link)
    if (listing->function && names_contain(listing->file.steps, step) &&
        !names_contain(leaving, listing->name))
        return true;
    return false;
}

void registry_withdraw(Registry *registry, const char *name, bool with_steps)
{
    Names steps = listings_find(&registry->model_dir, NOBODY, name)->file.steps;
    withdraw(registry, name);
    FOR_EACH (step, steps)
        if (with_steps && listings_find(&registry->model_dir, NOBODY, *step) &&
            !is_used(registry, *step, steps))
            withdraw(registry, *step);
    link_uploads_again(registry);
}
