#include "daemon/clients/revoke.h"

#include <string.h>

#include "daemon/clients/gate.h"

static Status check_identity(ClientTable *table, const Caller *caller)
{
    Arena arena = {0};
    Identity identity;
    Status refusal = gate_decide(table, &arena, caller->call, &identity);
    if (!refusal && strcmp(identity.name, caller->client->name) != 0)
        refusal = status_error(STATUS_UNAUTHENTICATED,
                               "a reload has made the caller \"%s\" in place of \"%s\"; call again",
                               identity.name, caller->client->name);
    arena_free(&arena);
    return refusal;
}

/* It gets the answer that a new call would, unless the function has only been unloaded or replaced. */
static Status check_function(Registry *registry, const Caller *caller)
{
    if (!caller->function || (caller->is_public_function && client_may_see(caller->client, caller->function)))
        return OK;
    const Listing *listing;
    Status refusal = registry_find_ready(registry, caller->client, caller->function, "", &listing);
    if (caller->is_public_function)
        return refusal ? refusal : status_error(STATUS_NOT_FOUND, "no function \"%s\"", caller->function);
    /* An upload that calls an op which is now hidden is as one that calls a missing op. */
    if (status_code(refusal) == STATUS_PERMISSION_DENIED || status_code(refusal) == STATUS_UNIMPLEMENTED)
        return refusal;
    status_free(refusal);
    return client_permit_upload(caller->client);
}

/* A device that has left the configuration drains, so it is taken from nobody. */
static DeviceSet lost_devices(const Fleet *fleet, const Caller *caller)
{
    DeviceSet lost = 0;
    FOR_EACH_DEVICE (device, caller->view.set & ~caller->client->devices.set)
        lost |= fleet->stations[device]->is_removed ? 0 : ONE_DEVICE(device);
    return lost;
}

static DeviceSet devices_in_use(const Caller *caller)
{
    const Job *job = caller->run ? &caller->run->job : NULL;
    bool has_started = job && (job->state == JOB_RUNNING || job->state == JOB_PAUSED);
    return caller->home | (has_started ? ONE_DEVICE(job->device) : 0);
}

/* The devices that are left keep their names until the call ends. */
static Status narrow_view(const Fleet *fleet, Caller *caller)
{
    DeviceSet lost = lost_devices(fleet, caller), needed = lost & devices_in_use(caller);
    DeviceView before = caller->view;
    caller->view.shows_faults &= caller->client->is_admin;
    view_remove(&caller->view, lost);
    return needed ? view_refuse(&caller->view, view_name(&before, __builtin_ctzll(needed))) : OK;
}

static Status check_call(ClientTable *table, Registry *registry, Caller *caller)
{
    TRY(check_identity(table, caller));
    TRY(check_function(registry, caller));
    return narrow_view(table->fleet, caller);
}

static Caller *visit_next(ClientTable *table)
{
    Caller *caller = table->cursor;
    table->cursor = caller ? TAILQ_NEXT(caller, link) : NULL;
    return caller;
}

/* Every view is narrowed before any run moves, since moving one can start others. */
void revoke_lost_rights(ClientTable *table, Registry *registry)
{
    table->cursor = TAILQ_FIRST(&table->calls);
    for (Caller *caller; (caller = visit_next(table));) {
        Status refusal = caller->outlasts_rights ? OK : check_call(table, registry, caller);
        if (refusal)
            caller_abort(caller, refusal);
    }
    table->cursor = TAILQ_FIRST(&table->calls);
    for (Caller *caller; (caller = visit_next(table));)
        if (caller->run)
            fleet_confine(table->fleet, caller->run, caller->client->priority);
    FOR_EACH (client, table->clients) {
        kept_confine(&table->fleet->kept, &(*client)->tenant, (*client)->devices.set);
        tenant_forgive_crashes(&(*client)->tenant);
    }
}
