/* Unload. An upload leaves the disk first, and the registry only then. */
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/functions/uploads.h"
#include "daemon/service/methods.h"
#include "daemon/store/store.h"
#include "proto/compute.pb-c.h"

typedef struct {
    Registry *registry;
    Shelf *shelf;
    RpcCall *call;
    const char *name;
    ShelfChange change;
} Removal;

static Status find_full_name(void *owner)
{
    Removal *removal = owner;
    const Listing *listing;
    TRY(uploads_find(removal->registry, removal->shelf, removal->name, &listing));
    removal->name = arena_format(rpc_call_arena(removal->call), "%s", listing->name);
    return OK;
}

static Status remove_from_disk(void *owner)
{
    const Removal *removal = owner;
    return store_remove(removal->registry->state_dir, removal->shelf->owner->name, removal->name);
}

static void remove_and_reply(void *owner, Status failure)
{
    Removal *removal = owner;
    if (failure) {
        rpc_fail(removal->call, failure);
        return;
    }
    uploads_remove(removal->registry, removal->shelf, removal->name);
    Compute__V1__UnloadResponse response = COMPUTE__V1__UNLOAD_RESPONSE__INIT;
    rpc_reply(removal->call, &response.base);
}

Status handle_unload(void *context, RpcCall *call, const RpcMessage *request)
{
    Registry *registry = &((Daemon *)context)->registry;
    const Compute__V1__UnloadRequest *asked = request->fields;
    Shelf *shelf = registry_shelf(registry, caller_of(call)->client);
    Removal *removal = NEW(rpc_call_arena(call), Removal);
    *removal = (Removal){
        registry,
        shelf,
        call,
        asked->name,
        {.begin = find_full_name, .write = remove_from_disk, .done = remove_and_reply, .owner = removal}};
    const Listing *listing = listings_find(&shelf->listings, shelf->owner, asked->name);
    if (listing && listing->origin == ORIGIN_TEMPORARY) {
        remove_and_reply(removal, OK);
    } else {
        rpc_call_set_owner(call, removal, NULL);
        shelf_change(shelf, &removal->change);
    }
    return OK;
}
