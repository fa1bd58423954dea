/* Upload. Its parts are gathered in a memfd, as a bundle if there are external files, which a compile process
 * then checks. Unless it is temporary, it reaches the disk before the registry, and so before the reply. */
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "common/bundle.h"
#include "common/file.h"
#include "common/shared_memory.h"
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/functions/link.h"
#include "daemon/functions/uploads.h"
#include "daemon/service/listing.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "daemon/store/store.h"

/* An upload on its way. It lives in its call's arena. */
typedef struct {
    Daemon *daemon;
    RpcCall *call;
    const char *only;
    BundleWriter source;
    Compilation *compilation;
    LoadedFile loaded;
    Upload upload;

    RecordHeader header;
    ShelfChange change;
    bool is_storing, is_cancelled;
} Arrival;

static void release(Arrival *arrival)
{
    arrival->upload.shelf->arriving_count--;
    arrival->upload.shelf->arriving_bytes -= arrival->upload.size;
    loaded_file_release(&arrival->loaded);
    file_close(&arrival->source.file);
}

/* A write cannot be stopped, and the registry must then follow the disk. */
static void on_cancel(void *owner)
{
    Arrival *arrival = owner;
    arrival->is_cancelled = true;
    if (arrival->is_storing)
        return;
    if (arrival->compilation)
        compile_pool_cancel(arrival->compilation);
    release(arrival);
    rpc_fail(arrival->call, rpc_cancelled());
}

/* ---- Keeping it ---- */

static Status check(void *owner)
{
    Arrival *arrival = owner;
    if (arrival->is_cancelled)
        return rpc_cancelled();
    return upload_check(rpc_call_arena(arrival->call), &arrival->daemon->registry, &arrival->upload);
}

static Status write_to_disk(void *owner)
{
    const Arrival *arrival = owner;
    return store_add(arrival->daemon->registry.state_dir, arrival->header, arrival->source.file);
}

static void add_and_reply(Arrival *arrival)
{
    Arena *arena = rpc_call_arena(arrival->call);
    Registry *registry = &arrival->daemon->registry;
    ListingList added = uploads_add(arena, registry, &arrival->upload);
    link_shelf(registry, arrival->upload.shelf);
    release(arrival);

    Compute__V1__UploadResponse response = COMPUTE__V1__UPLOAD_RESPONSE__INIT;
    WIRE_REPEAT(arena, &response, functions, &compute__v1__function__descriptor, added.count);
    for (int i = 0; i < added.count; i++)
        listing_describe(arena, added.items[i], response.functions[i]);
    rpc_reply(arrival->call, &response.base);
}

static void finish(void *owner, Status failure)
{
    Arrival *arrival = owner;
    if (failure) {
        release(arrival);
        rpc_fail(arrival->call, failure);
    } else {
        add_and_reply(arrival);
    }
}

static void store(Arrival *arrival)
{
    const Upload *upload = &arrival->upload;
    arrival->header = (RecordHeader){
        .client = upload->shelf->owner->name,
        .file_name = upload->file->file_name,
        .names = upload_names(rpc_call_arena(arrival->call), upload),
        .replaces_schedules = upload->replaces_schedules,
    };
    arrival->change = (ShelfChange){.begin = check, .write = write_to_disk, .done = finish, .owner = arrival};
    arrival->is_storing = true;
    shelf_change(upload->shelf, &arrival->change);
}

/* ---- Checking it ---- */

static Status choose_contents(Arena *arena, Arrival *arrival)
{
    const LoadedFile *loaded = &arrival->loaded;
    Upload *chosen = &arrival->upload;
    TRY(status_copy(loaded->failure));
    Text names = {.arena = arena};
    FOR_EACH (function, loaded->functions) {
        const char *name = (*function)->signature.name;
        text_format(&names, "%s%s", names.length ? ", " : "", name);
        if (!arrival->only[0] || strcmp(arrival->only, name) == 0)
            LIST_PUSH(arena, chosen->functions, *function);
    }
    chosen->replaces_schedules =
        loaded->file.kind == FUNCTION_OP && !arrival->only[0] && !chosen->is_temporary;
    chosen->schedules = chosen->replaces_schedules ? loaded->schedules : NULL;
    if (chosen->functions.count > 0 || chosen->schedules)
        return OK;
    if (loaded->functions.count == 0)
        return status_error(STATUS_INVALID_ARGUMENT, "%s defines no op, only schedules",
                            loaded->file.file_name);
    return status_error(STATUS_NOT_FOUND, "%s has no op \"%s\" (it has %s)", loaded->file.file_name,
                        arrival->only, text_string(&names));
}

static void on_described(void *owner, TaskResult *result)
{
    Arrival *arrival = owner;
    Arena *arena = rpc_call_arena(arrival->call);
    loaded_file_fill(arena, &arrival->loaded, result);
    Status failure = choose_contents(arena, arrival);
    if (failure || arrival->upload.is_temporary)
        finish(arrival, failure ? failure : check(arrival));
    else
        store(arrival);
}

static Status check_whole_file(Arrival *arrival)
{
    TRY(bundle_finish(&arrival->source));
    TRY(shared_memory_seal(arrival->source.file));
    CompileTask task = function_file_task(&arrival->loaded.file);
    task.source = arrival->source.file;
    const Client *client = caller_of(arrival->call)->client;
    CompileClaim claim = {.client = client, .priority = client->priority};
    arrival->compilation =
        compile_pool_submit(&arrival->daemon->compiles, &task, claim, on_described, arrival);
    return OK;
}

/* ---- Receiving it ---- */

/* It has the room of an earlier file of its name, which it will probably replace. `check` knows for sure. */
static Status reserve(Arrival *arrival, int64_t bytes)
{
    Upload *upload = &arrival->upload;
    if (arrival->source.others.count == 0 && upload->size + bytes >= INT_MAX)
        return status_error(
            STATUS_RESOURCE_EXHAUSTED,
            "a file must be smaller than 2 GiB; save a larger model's weights as external data");
    upload->size += bytes;
    upload->shelf->arriving_bytes += bytes;
    Arena scratch = {0};
    Names replaced = upload->is_temporary
                         ? (Names){0}
                         : shelf_names_from_file(&scratch, upload->shelf, upload->file->file_name);
    Status failure = shelf_check_room(upload->shelf, replaced, 0);
    arena_free(&scratch);
    return failure;
}

/* Its name is only a key in the bundle. No file is ever opened by it. */
static Status begin_external_file(Arrival *arrival, const char *name)
{
    if (arrival->loaded.file.kind != FUNCTION_ONNX)
        return status_error(STATUS_INVALID_ARGUMENT, "only a model has external files");
    if (strlen(name) >= PATH_MAX)
        return status_error(STATUS_INVALID_ARGUMENT, "an external file's name must be under %d bytes",
                            PATH_MAX);
    TRY(reserve(arrival, bundle_overhead(name)));
    return bundle_begin_file(&arrival->source, name);
}

static Status append_part(Arrival *arrival, const RpcMessage *part)
{
    const Compute__V1__UploadRequest *fields = part->fields;
    if (fields->external_file[0])
        TRY(begin_external_file(arrival, fields->external_file));
    char block[64 << 10];
    int64_t bytes = 0;
    FOR_EACH (data, part->raw)
        bytes += (int64_t)data->size;
    TRY(reserve(arrival, bytes));
    FOR_EACH (data, part->raw) {
        for (RpcSpan rest = *data; rest.size > 0;) {
            size_t size = rest.size < sizeof block ? rest.size : sizeof block;
            rpc_span_take(&rest, size, block);
            TRY(file_write_open(arrival->source.file, "the upload", (Bytes){block, size}));
        }
    }
    rpc_call_read_next(arrival->call);
    return OK;
}

static bool is_plain_name(Arena *arena, const char *name)
{
    for (const char *character = name; *character; character++)
        if (*character == '/' || iscntrl((unsigned char)*character))
            return false;
    return strlen(name) <= NAME_MAX && strcmp(name, utf8_for_reply(arena, name)) == 0;
}

static Status begin(Daemon *daemon, RpcCall *call, const Compute__V1__UploadRequest *first)
{
    Arena *arena = rpc_call_arena(call);
    Arrival *arrival = NEW(arena, Arrival);
    const char *file_name = arena_format(arena, "%s", first->file_name);
    caller_of(call)->uploaded_file = file_name;
    if (!is_plain_name(arena, file_name) || !function_file_from_name(arena, file_name, &arrival->loaded.file))
        return status_error(STATUS_INVALID_ARGUMENT, "expected a file named NAME.onnx or NAME.op, got \"%s\"",
                            file_name);
    arrival->daemon = daemon;
    arrival->call = call;
    arrival->only = arena_format(arena, "%s", first->only);
    arrival->source.arena = arena;
    TRY(shared_memory_begin("upload", &arrival->source.file));
    Shelf *shelf = registry_shelf(&daemon->registry, caller_of(call)->client);
    arrival->upload =
        (Upload){.shelf = shelf, .file = &arrival->loaded.file, .is_temporary = first->temporary};
    shelf->arriving_count++;
    rpc_call_set_owner(call, arrival, on_cancel);
    return OK;
}

Status handle_upload(void *context, RpcCall *call, const RpcMessage *request)
{
    if (!rpc_call_owner(call) && !request)
        return status_error(STATUS_INVALID_ARGUMENT, "the upload has no parts");
    if (!rpc_call_owner(call))
        TRY(begin(context, call, request->fields));
    Arrival *arrival = rpc_call_owner(call);
    Status failure = request ? append_part(arrival, request) : check_whole_file(arrival);
    if (failure)
        release(arrival);
    return failure;
}
