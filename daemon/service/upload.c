/* Upload and Unload. An upload's parts are gathered in a memfd, which a compile process then checks. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "common/file.h"
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/service/listing.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"

enum { MAX_UPLOADED_FUNCTIONS = 1024 };

/* An upload on its way. */
typedef struct {
    Daemon *daemon;
    RpcCall *call;
    FunctionFile file;
    bool is_temporary;
    const char *only;
    int source;
    int64_t size;
    Compilation *compilation;
} Arrival;

static void release(Arrival *arrival)
{
    arrival->daemon->arriving_upload_bytes -= arrival->size;
    file_close(&arrival->source);
}

static void on_cancel(void *owner)
{
    Arrival *arrival = owner;
    if (arrival->compilation)
        compile_pool_cancel(arrival->compilation);
    release(arrival);
    rpc_fail(arrival->call, rpc_cancelled());
}

static Status choose_contents(Arena *arena, const Arrival *arrival, const LoadedFile *loaded, Upload *chosen)
{
    Text names = {.arena = arena};
    FOR_EACH (function, loaded->functions) {
        const char *name = (*function)->signature.name;
        text_format(&names, "%s%s", names.length ? ", " : "", name);
        if (!arrival->only[0] || strcmp(arrival->only, name) == 0)
            LIST_PUSH(arena, chosen->functions, *function);
    }
    chosen->replaces_schedules =
        arrival->file.kind == FUNCTION_OP && !arrival->only[0] && !arrival->is_temporary;
    chosen->schedules = chosen->replaces_schedules ? loaded->schedules : NULL;
    if (chosen->functions.count > 0 || chosen->schedules)
        return OK;
    if (loaded->functions.count == 0)
        return status_error(STATUS_INVALID_ARGUMENT, "%s defines no op, only schedules",
                            arrival->file.file_name);
    return status_error(STATUS_NOT_FOUND, "%s has no op \"%s\" (it has %s)", arrival->file.file_name,
                        arrival->only, text_string(&names));
}

static Status check_room(const Registry *registry, const Upload *chosen)
{
    int held;
    int64_t bytes;
    registry_measure_uploads(registry, &held, &bytes);
    if (held + chosen->functions.count + (chosen->schedules != NULL) > MAX_UPLOADED_FUNCTIONS)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "the daemon holds at most %d uploaded functions; unload some",
                            MAX_UPLOADED_FUNCTIONS);
    return OK;
}

static Status add_and_reply(Arena *arena, const Arrival *arrival, const LoadedFile *loaded)
{
    Registry *registry = &arrival->daemon->registry;
    Upload chosen = {.owner = caller_of(arrival->call)->client,
                     .file = &arrival->file,
                     .is_temporary = arrival->is_temporary};
    ListingList added = {0};
    TRY(status_copy(loaded->failure));
    TRY(choose_contents(arena, arrival, loaded, &chosen));
    FOR_EACH (function, chosen.functions)
        if ((*function)->signature.has_kernels)
            TRY(client_permit_native_kernels(caller_of(arrival->call)->client));
    TRY(check_room(registry, &chosen));
    TRY(registry_add_upload(arena, registry, &chosen, &added));

    Compute__V1__UploadResponse response = COMPUTE__V1__UPLOAD_RESPONSE__INIT;
    WIRE_REPEAT(arena, &response, functions, &compute__v1__function__descriptor, added.count);
    for (int i = 0; i < added.count; i++)
        listing_describe(arena, added.items[i], response.functions[i]);
    rpc_reply(arrival->call, &response.base);
    return OK;
}

static void on_described(void *owner, TaskResult *result)
{
    Arrival *arrival = owner;
    release(arrival);
    LoadedFile loaded = {.file = arrival->file};
    loaded_file_fill(&result->arena, &loaded, result);
    Status failure = add_and_reply(&result->arena, arrival, &loaded);
    if (failure)
        rpc_fail(arrival->call, failure);
    loaded_file_release(&loaded);
}

static Status check_whole_file(Arrival *arrival)
{
    if (fcntl(arrival->source, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) != 0)
        return status_from_errno(errno, "cannot seal the upload");
    CompileTask task = function_file_task(&arrival->file);
    task.source = arrival->source;
    const Client *client = caller_of(arrival->call)->client;
    CompileClaim claim = {.client = client, .priority = client->priority};
    arrival->compilation =
        compile_pool_submit(&arrival->daemon->compiles, &task, claim, on_described, arrival);
    return OK;
}

/* Uploads are held in memory, so together they are bounded as requests are. */
static Status reserve(Arrival *arrival, int64_t bytes)
{
    Daemon *daemon = arrival->daemon;
    int count;
    int64_t held, limit = daemon->config.limits.max_buffered;
    registry_measure_uploads(&daemon->registry, &count, &held);
    if (arrival->size + bytes > INT_MAX)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a file must be smaller than 2 GiB");
    if (held + daemon->arriving_upload_bytes + bytes > limit)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "uploads would exceed limits.max_buffered (%" PRId64
                            " bytes); unload some, or use model_dir",
                            limit);
    arrival->size += bytes;
    daemon->arriving_upload_bytes += bytes;
    return OK;
}

static Status append_part(Arrival *arrival, const RpcMessage *part)
{
    char block[64 << 10];
    FOR_EACH (data, part->raw) {
        TRY(reserve(arrival, (int64_t)data->size));
        for (RpcSpan rest = *data; rest.size > 0;) {
            size_t size = rest.size < sizeof block ? rest.size : sizeof block;
            rpc_span_take(&rest, size, block);
            TRY(file_write_open(arrival->source, "the upload", (Bytes){block, size}));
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
    if (!is_plain_name(arena, file_name) || !function_file_from_name(arena, file_name, &arrival->file))
        return status_error(STATUS_INVALID_ARGUMENT, "expected a file named NAME.onnx or NAME.op, got \"%s\"",
                            file_name);
    arrival->daemon = daemon;
    arrival->call = call;
    arrival->is_temporary = first->temporary;
    arrival->only = arena_format(arena, "%s", first->only);
    arrival->source = memfd_create("upload", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (arrival->source < 0)
        return status_from_errno(errno, "cannot hold the upload");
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

Status handle_unload(void *context, RpcCall *call, const RpcMessage *request)
{
    Daemon *daemon = context;
    const Compute__V1__UnloadRequest *asked = request->fields;
    TRY(registry_remove_upload(&daemon->registry, caller_of(call)->client, asked->name));
    Compute__V1__UnloadResponse response = COMPUTE__V1__UNLOAD_RESPONSE__INIT;
    rpc_reply(call, &response.base);
    return OK;
}
