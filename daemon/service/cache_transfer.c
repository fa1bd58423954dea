/* ExportCache and ImportCache. Each part is made or stored on another thread. */
#include "daemon/cache/archive.h"
#include "daemon/daemon.h"
#include "daemon/service/methods.h"
#include "proto/compute.pb-c.h"

enum { PART_BYTES = 1 << 20 };

typedef struct {
    uv_loop_t *loop;
    RpcCall *call;
    uv_work_t work;
    bool is_working;
    Status failure;

    CacheExport export;
    Bytes unsent;

    CacheImport import;
    RpcSpan part;
} Transfer;

/* It replies with `response`, unless that is NULL or there is a failure. */
static void end_transfer(Transfer *transfer, Status failure, const ProtobufCMessage *response)
{
    cache_export_free(&transfer->export);
    cache_import_free(&transfer->import);
    if (failure)
        rpc_fail(transfer->call, failure);
    else if (response)
        rpc_reply(transfer->call, response);
    else
        rpc_finish(transfer->call);
}

static void on_cancel(void *owner)
{
    Transfer *transfer = owner;
    if (!transfer->is_working)
        end_transfer(transfer, rpc_cancelled(), NULL);
}

static Transfer *open_transfer(Daemon *daemon, RpcCall *call)
{
    Arena *arena = rpc_call_arena(call);
    Transfer *transfer = NEW(arena, Transfer);
    *transfer = (Transfer){&daemon->loop, call, .work.data = transfer};
    transfer->export.cache = transfer->import.cache =
        kernel_cache_in(arena, daemon->config.state_dir, daemon->config.cache_max_size);
    rpc_call_set_owner(call, transfer, on_cancel);
    return transfer;
}

static void start_work(Transfer *transfer, uv_work_cb work, uv_after_work_cb after)
{
    transfer->is_working = true;
    uv_queue_work(transfer->loop, &transfer->work, work, after);
}

/* Ends the call unless it may go on. */
static bool survives_work(Transfer *transfer)
{
    transfer->is_working = false;
    Status failure = transfer->failure ? transfer->failure : rpc_call_check_awaited(transfer->call);
    if (failure)
        end_transfer(transfer, failure, NULL);
    return !failure;
}

/* ---- Exporting ---- */

static void send_part(void *owner);

static void make_parts(uv_work_t *work)
{
    Transfer *transfer = work->data;
    transfer->failure = cache_export_next(&transfer->export, PART_BYTES, &transfer->unsent);
}

static void on_parts_made(uv_work_t *work, int status)
{
    (void)status;
    Transfer *transfer = work->data;
    if (!survives_work(transfer))
        return;
    if (transfer->unsent.size == 0)
        end_transfer(transfer, OK, NULL);
    else
        send_part(transfer);
}

static void send_part(void *owner)
{
    Transfer *transfer = owner;
    Bytes unsent = transfer->unsent;
    if (unsent.size == 0) {
        start_work(transfer, make_parts, on_parts_made);
        return;
    }
    size_t size = unsent.size < PART_BYTES ? unsent.size : PART_BYTES;
    Compute__V1__ExportCacheResponse response = COMPUTE__V1__EXPORT_CACHE_RESPONSE__INIT;
    response.data = (ProtobufCBinaryData){size, (uint8_t *)unsent.data};
    response.kernels = (uint64_t)transfer->export.kernels;
    transfer->unsent = (Bytes){response.data.data + size, unsent.size - size};
    Status failure = rpc_call_send(transfer->call, &response.base, send_part);
    if (failure)
        end_transfer(transfer, failure, NULL);
}

Status handle_export_cache(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    send_part(open_transfer(context, call));
    return OK;
}

/* ---- Importing ---- */

static void store_part(uv_work_t *work)
{
    Transfer *transfer = work->data;
    Arena arena = {0};
    size_t most = transfer->part.size < PART_BYTES ? transfer->part.size : PART_BYTES;
    void *buffer = arena_alloc(&arena, most);
    while (transfer->part.size > 0 && !transfer->failure) {
        size_t size = transfer->part.size < most ? transfer->part.size : most;
        rpc_span_take(&transfer->part, size, buffer);
        transfer->failure = cache_import_feed(&transfer->import, (Bytes){buffer, size});
    }
    arena_free(&arena);
}

static void on_part_stored(uv_work_t *work, int status)
{
    (void)status;
    Transfer *transfer = work->data;
    if (survives_work(transfer))
        rpc_call_read_next(transfer->call);
}

Status handle_import_cache(void *context, RpcCall *call, const RpcMessage *request)
{
    Transfer *transfer = rpc_call_owner(call) ? rpc_call_owner(call) : open_transfer(context, call);
    if (request) {
        transfer->part = request->raw.count ? request->raw.items[request->raw.count - 1] : (RpcSpan){0};
        start_work(transfer, store_part, on_part_stored);
        return OK;
    }
    Compute__V1__ImportCacheResponse response = COMPUTE__V1__IMPORT_CACHE_RESPONSE__INIT;
    response.kernels_added = (uint64_t)transfer->import.added;
    response.kernels_present = (uint64_t)transfer->import.present;
    response.kernels_left_out = (uint64_t)transfer->import.left_out;
    end_transfer(transfer, cache_import_finish(&transfer->import), &response.base);
    return OK;
}
