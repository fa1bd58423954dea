#include "daemon/functions/link.h"

/* A model hides no op here, so it may have the name of one that it calls. An op file that did not load does.
 */
static const Listing *find_op(const Registry *registry, const Client *owner, const char *name)
{
    const Listings *const in_order[] = {registry_uploads_of(registry, owner), &registry->model_dir,
                                        &registry->built_in};
    for (int i = 0; i < COUNT_OF(in_order); i++) {
        const Listing *listing = listings_find(in_order[i], owner, name);
        if (listing && listing->file.kind == FUNCTION_OP && listing->origin != ORIGIN_TEMPORARY)
            return listing;
    }
    return NULL;
}

static Status find_callees(Arena *arena, const Registry *registry, const Client *owner,
                           const Function *function, Snapshots *out_callees, bool *out_has_uploaded_kernels)
{
    const char *lacks = function->signature.lacks, *advice = "";
    Text missing = {.arena = arena};
    text_format(&missing, "%s", lacks ? lacks : "");
    FOR_EACH (name, function->signature.calls) {
        const Listing *op = find_op(registry, owner, *name);
        Snapshot *callee = op && op->function ? op->function->snapshot : NULL;
        LIST_PUSH(arena, *out_callees, callee);
        *out_has_uploaded_kernels |= op && op->unlinked && op->unlinked->signature.has_kernels;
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
    bool has_uploaded_kernels = false;
    Status failure = find_callees(&scratch, registry, owner, function, &callees, &has_uploaded_kernels);
    Status denial = has_uploaded_kernels ? client_permit_native_kernels(owner) : OK;
    if (denial) {
        status_free(failure);
        failure = denial;
    }
    if (!failure)
        failure = function_create(function->snapshot, function->encoded_signature, callees, out_linked);
    if (!failure) {
        (*out_linked)->calls_uploaded_kernels = has_uploaded_kernels;
        function_inherit(*out_linked, function);
    }
    arena_free(&scratch);
    return failure;
}

static Status permit(const Client *owner, const Function *function)
{
    TRY(client_permit_upload(owner));
    bool is_native = function->signature.has_kernels || function->calls_uploaded_kernels;
    return is_native ? client_permit_native_kernels(owner) : OK;
}

Status link_upload(const Registry *registry, const Client *owner, const Function *function,
                   Function **out_linked)
{
    TRY(permit(owner, function));
    return link_function(registry, owner, function, out_linked);
}

/* For a function that could not be linked again. */
static bool may_stay(const Client *owner, const Function *function)
{
    for (int i = 0; i < function->callees.count; i++)
        if (!function->callees.items[i]->is_upload &&
            !client_may_see(owner, function->signature.calls.items[i]))
            return false;
    Status denial = permit(owner, function);
    bool is_allowed = !denial;
    status_free(denial);
    return is_allowed;
}

/* An uploaded copy of a public op has its hash, but not its schedules or its need for rights. */
static bool is_linked_alike(const Function *a, const Function *b)
{
    for (int i = 0; i < a->callees.count; i++)
        if (a->callees.items[i]->is_upload != b->callees.items[i]->is_upload)
            return false;
    return hash_equal(a->hash, b->hash);
}

static void link_listing(const Registry *registry, Listing *listing)
{
    status_free(listing->failure);
    if (listing->schedules) {
        listing->failure = client_permit_upload(listing->owner);
        return;
    }
    Function *old = listing->function, *linked = NULL;
    listing->failure = link_upload(registry, listing->owner, listing->unlinked, &linked);
    if (!old || !(linked ? is_linked_alike(old, linked) : may_stay(listing->owner, old)))
        listing_set_function(listing, linked);
    function_release(linked);
}

/* Ops go first, since models call them. */
static void link_listings(const Registry *registry, Listings *listings)
{
    static const FunctionKind kinds[] = {FUNCTION_OP, FUNCTION_ONNX};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        Listing *listing;
        TAILQ_FOREACH(listing, listings, link)
        if (listing->file.kind == kinds[i] && (listing->unlinked || listing->schedules))
            link_listing(registry, listing);
    }
}

void link_shelf(Registry *registry, Shelf *shelf)
{
    link_listings(registry, &shelf->listings);
    plan_cache_sweep(registry->plans);
}

void link_uploads_again(Registry *registry)
{
    FOR_EACH (shelf, registry->shelves)
        link_listings(registry, &(*shelf)->listings);
    plan_cache_sweep(registry->plans);
}
