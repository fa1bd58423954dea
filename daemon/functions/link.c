#include "daemon/functions/link.h"

/* A model hides no op here, so it may have the name of one that it calls. An op file that did not load does.
 */
const Listing *link_find_op(const Registry *registry, const Client *owner, const char *name)
{
    const Listings *const in_order[] = {&registry->uploads, &registry->model_dir, &registry->built_in};
    for (int i = 0; i < COUNT_OF(in_order); i++) {
        const Listing *listing = listings_find(in_order[i], owner, name);
        if (listing && listing->file.kind == FUNCTION_OP && listing->origin != ORIGIN_TEMPORARY)
            return listing;
    }
    return NULL;
}

static Status find_callees(Arena *arena, const Registry *registry, const Client *owner,
                           const Function *function, Snapshots *out_callees)
{
    const char *lacks = function->signature.lacks, *advice = "";
    Text missing = {.arena = arena};
    text_format(&missing, "%s", lacks ? lacks : "");
    FOR_EACH (name, function->signature.calls) {
        const Listing *op = link_find_op(registry, owner, *name);
        Snapshot *callee = op && op->function ? op->function->snapshot : NULL;
        LIST_PUSH(arena, *out_callees, callee);
        if (callee)
            continue;
        text_format(&missing, "%soperator " OP_DOMAIN ".%s", missing.length ? ", " : "", *name);
        advice = owner == NOBODY ? " (put the op's file in model_dir)" : " (load the op's file first)";
    }
    if (missing.length == 0)
        return OK;
    return status_error(STATUS_UNIMPLEMENTED, "%s: not implemented: %s%s", function->snapshot->file_name,
                        text_string(&missing), advice);
}

Status link_function(const Registry *registry, const Client *owner, const Function *function,
                     Function **out_linked)
{
    Arena scratch = {0};
    Snapshots callees = {0};
    Status failure = find_callees(&scratch, registry, owner, function, &callees);
    if (!failure)
        failure = function_create(function->snapshot, function->encoded_signature, callees, out_linked);
    arena_free(&scratch);
    return failure;
}

static bool holds_hidden_op(const Client *owner, const Function *function)
{
    for (int i = 0; i < function->callees.count; i++)
        if (!function->callees.items[i]->is_upload &&
            !client_may_see(owner, function->signature.calls.items[i]))
            return true;
    return false;
}

void link_uploads_again(Registry *registry)
{
    Listing *listing;
    TAILQ_FOREACH(listing, &registry->uploads, link)
    {
        if (!listing->unlinked)
            continue;
        Function *linked = NULL;
        status_free(listing->failure);
        listing->failure = link_function(registry, listing->owner, listing->unlinked, &linked);
        if (!listing->function || holds_hidden_op(listing->owner, listing->function) ||
            (linked && !hash_equal(linked->hash, listing->function->hash)))
            listing_set_function(listing, linked);
        function_release(linked);
    }
    plan_cache_sweep(registry->plans);
}
