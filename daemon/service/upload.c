/* Upload and Unload. An upload's parts are gathered in a memfd, which a compile process then checks. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "common/file.h"
#include "daemon/daemon.h"
#include "daemon/service/listing.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"

enum { MAX_UPLOADED_FUNCTIONS = 1024 };

typedef struct {
    Daemon *daemon;
    RpcCall *call;
    FunctionFile file;
    Origin origin;
    const char *only;
    int source;
    int64_t size;
    Compilation *compilation;
} Upload;

static void release(Upload *upload)
{
    upload->daemon->arriving_upload_bytes -= upload->size;
    file_close(&upload->source);
}

static void on_cancel(void *owner)
{
    Upload *upload = owner;
    if (upload->compilation)
        compile_pool_cancel(upload->compilation);
    release(upload);
    rpc_fail(upload->call, rpc_cancelled());
}

static Status choose_functions(Arena *arena, const Upload *upload, const Functions *found,
                               Functions *out_chosen)
{
    Text names = {.arena = arena};
    FOR_EACH (function, *found) {
        const char *name = (*function)->signature.name;
        text_format(&names, "%s%s", names.length ? ", " : "", name);
        if (!upload->only[0] || strcmp(upload->only, name) == 0)
            LIST_PUSH(arena, *out_chosen, *function);
    }
    if (out_chosen->count == 0)
        return status_error(STATUS_NOT_FOUND, "%s has no op \"%s\" (it has %s)", upload->file.file_name,
                            upload->only, text_string(&names));
    int held;
    int64_t bytes;
    registry_measure_uploads(&upload->daemon->registry, &held, &bytes);
    if (held + out_chosen->count > MAX_UPLOADED_FUNCTIONS)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "the daemon holds at most %d uploaded functions; unload some",
                            MAX_UPLOADED_FUNCTIONS);
    return OK;
}

static Status add_and_reply(Arena *arena, const Upload *upload, const Functions *found)
{
    Functions chosen = {0};
    TRY(choose_functions(arena, upload, found, &chosen));
    Compute__V1__UploadResponse response = COMPUTE__V1__UPLOAD_RESPONSE__INIT;
    WIRE_REPEAT(arena, &response, functions, &compute__v1__function__descriptor, chosen.count);
    for (int i = 0; i < chosen.count; i++) {
        const Listing *listing =
            registry_add_upload(&upload->daemon->registry, rpc_call_caller(upload->call)->uid, upload->origin,
                                &upload->file, chosen.items[i]);
        listing_describe(arena, listing, response.functions[i]);
    }
    rpc_reply(upload->call, &response.base);
    return OK;
}

static void on_described(void *owner, TaskResult *result)
{
    Upload *upload = owner;
    release(upload);
    Functions found;
    Status failure = functions_create(&result->arena, &upload->file, result, &found);
    if (!failure)
        failure = add_and_reply(&result->arena, upload, &found);
    if (failure)
        rpc_fail(upload->call, failure);
    functions_release(&found);
}

static Status check_whole_file(Upload *upload)
{
    if (fcntl(upload->source, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) != 0)
        return status_from_errno(errno, "cannot seal the upload");
    CompileTask task = function_file_task(&upload->file);
    task.source = upload->source;
    upload->compilation = compile_pool_submit(&upload->daemon->compiles, &task, on_described, upload);
    return OK;
}

/* Uploads are held in memory, so together they are bounded as requests are. */
static Status reserve(Upload *upload, int64_t bytes)
{
    Daemon *daemon = upload->daemon;
    int count;
    int64_t held, limit = daemon->config.limits.max_buffered;
    registry_measure_uploads(&daemon->registry, &count, &held);
    if (upload->size + bytes > INT_MAX)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a file must be smaller than 2 GiB");
    if (held + daemon->arriving_upload_bytes + bytes > limit)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "uploads would exceed limits.max_buffered (%" PRId64
                            " bytes); unload some, or use model_dir",
                            limit);
    upload->size += bytes;
    daemon->arriving_upload_bytes += bytes;
    return OK;
}

static Status append_part(Upload *upload, const RpcMessage *part)
{
    char block[64 << 10];
    FOR_EACH (data, part->raw) {
        TRY(reserve(upload, (int64_t)data->size));
        for (RpcSpan rest = *data; rest.size > 0;) {
            size_t size = rest.size < sizeof block ? rest.size : sizeof block;
            rpc_span_take(&rest, size, block);
            TRY(file_write_open(upload->source, "the upload", (Bytes){block, size}));
        }
    }
    rpc_call_read_next(upload->call);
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
    Upload *upload = NEW(arena, Upload);
    const char *file_name = arena_format(arena, "%s", first->file_name);
    if (!is_plain_name(arena, file_name) || !function_file_from_name(arena, file_name, &upload->file))
        return status_error(STATUS_INVALID_ARGUMENT, "expected a file named NAME.onnx or NAME.op, got \"%s\"",
                            file_name);
    upload->daemon = daemon;
    upload->call = call;
    upload->origin = first->temporary ? ORIGIN_TEMPORARY : ORIGIN_UPLOAD;
    upload->only = arena_format(arena, "%s", first->only);
    upload->source = memfd_create("upload", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (upload->source < 0)
        return status_from_errno(errno, "cannot hold the upload");
    rpc_call_set_owner(call, upload, on_cancel);
    return OK;
}

Status handle_upload(void *context, RpcCall *call, const RpcMessage *request)
{
    if (!rpc_call_owner(call) && !request)
        return status_error(STATUS_INVALID_ARGUMENT, "the upload has no parts");
    if (!rpc_call_owner(call))
        TRY(begin(context, call, request->fields));
    Upload *upload = rpc_call_owner(call);
    Status failure = request ? append_part(upload, request) : check_whole_file(upload);
    if (failure)
        release(upload);
    return failure;
}

Status handle_unload(void *context, RpcCall *call, const RpcMessage *request)
{
    Daemon *daemon = context;
    const Compute__V1__UnloadRequest *asked = request->fields;
    TRY(registry_remove_upload(&daemon->registry, rpc_call_caller(call)->uid, asked->name));
    Compute__V1__UnloadResponse response = COMPUTE__V1__UNLOAD_RESPONSE__INIT;
    rpc_reply(call, &response.base);
    return OK;
}
