/* Replaces the listings of model_dir with what a loader found there. */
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

static bool is_free(const Publisher *publisher, const char *name, const FunctionFile *file)
{
    const Listing *rival = find_published(publisher, name);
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
    Listing *old = listings_find(&publisher->old, NOBODY, name);
    if (old && old->function && hash_equal(old->function->hash, function->hash))
        carry_over(publisher, old, file);
    else
        listing_set_function(add(publisher, name, file), function);
}

/* A model may move to a new version's folder, but ops are known only by the file that they came from. */
static bool would_replace(const FunctionFile *file, const Listing *old)
{
    return file->kind == old->file.kind && strcmp(file->name, old->file.name) == 0;
}

static void publish_failure(Publisher *publisher, const FunctionFile *file, Status failure)
{
    bool kept = false;
    Listing *old;
    TAILQ_FOREACH(old, &publisher->old, link)
    {
        if (listing_has_loaded(old) && would_replace(file, old) && !find_published(publisher, old->name)) {
            carry_over(publisher, old, &old->file)->failure = status_copy(failure);
            kept = true;
        }
    }
    if (!kept && !find_published(publisher, file->name))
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

void registry_publish(Registry *registry, const LoadedFile *files, int count)
{
    Publisher publisher = {registry, TAILQ_HEAD_INITIALIZER(publisher.old)};
    TAILQ_CONCAT(&publisher.old, &registry->model_dir, link);
    for (int i = 0; i < count; i++)
        publish_self_contained(&publisher, &files[i]);
    /* Failures come second, so that none takes a name from a function that works. */
    for (int i = 0; i < count; i++)
        if (files[i].failure)
            publish_failure(&publisher, &files[i].file, files[i].failure);
    /* Only now is every op known, with the old ones that stay because their replacements failed. */
    for (int i = 0; i < count; i++)
        FOR_EACH (function, files[i].functions)
            if ((*function)->signature.calls.count > 0)
                publish_caller(&publisher, &files[i].file, *function);
    listings_clear(&publisher.old);
    registry->loaded = true;
    link_uploads_again(registry);
}
