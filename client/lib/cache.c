/* Copying the kernel cache to and from a file. */
#include <errno.h>
#include <unistd.h>

#include "client/lib/error.h"
#include "client/lib/reports.h"
#include "common/file.h"
#include "proto/compute.pb-c.h"

enum { PART_BYTES = 256 << 10 };

typedef struct {
    int file;
    uint64_t kernels;
} Writer;

static Status write_part(void *context, Arena *arena, const void *message)
{
    (void)arena;
    Writer *writer = context;
    const Compute__V1__ExportCacheResponse *part = message;
    writer->kernels = part->kernels;
    return file_write_open(writer->file, "the file", (Bytes){part->data.data, part->data.len});
}

ComputeError *compute_export_cache(ComputeClient *client, int file, uint64_t *out_kernels)
{
    Compute__V1__ExportCacheRequest message = COMPUTE__V1__EXPORT_CACHE_REQUEST__INIT;
    Writer writer = {file, 0};
    Rpc rpc = {METHOD_EXPORT_CACHE, &message, 1, &compute__v1__export_cache_response__descriptor};
    Status status = client_read_stream(client, &rpc, (ResponseReader){write_part, &writer});
    *out_kernels = writer.kernels;
    return error_from_status(status);
}

typedef struct {
    int file;
    uint8_t *buffer;
    Compute__V1__ImportCacheRequest part;
} Reader;

static Status read_part(void *context, const ProtobufCMessage **out_part)
{
    Reader *reader = context;
    ssize_t got = TEMP_FAILURE_RETRY(read(reader->file, reader->buffer, PART_BYTES));
    if (got < 0)
        return status_from_errno(errno, "cannot read the file");
    reader->part.data = (ProtobufCBinaryData){(size_t)got, reader->buffer};
    *out_part = got > 0 ? &reader->part.base : NULL;
    return OK;
}

ComputeError *compute_import_cache(ComputeClient *client, int file, char **out_json)
{
    Arena arena = {0};
    Reader reader = {file, arena_alloc(&arena, PART_BYTES), COMPUTE__V1__IMPORT_CACHE_REQUEST__INIT};
    void *response = NULL;
    Rpc rpc = {METHOD_IMPORT_CACHE, &reader.part, 1, &compute__v1__import_cache_response__descriptor};
    Status status = client_stream(client, &rpc, (MoreRequests){read_part, &reader}, &arena, &response);
    return report_give(&arena, status, response, out_json);
}
