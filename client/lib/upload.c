#include "client/lib/upload.h"

#include <errno.h>
#include <unistd.h>

#include "common/confined.h"
#include "common/file.h"
#include "proto/onnx_external.h"

enum { PART_BYTES = 256 << 10 };

typedef struct {
    Compute__V1__UploadRequest part;
    Bytes rest; /* of the file itself */

    const char *folder;
    ExternalFiles externals;
    int opened; /* how many of them so far */
    int file;   /* the latest, or -1 once it has been read */
    uint8_t *buffer;
} Sender;

static void take_from_memory(Sender *sender)
{
    size_t size = sender->rest.size < PART_BYTES ? sender->rest.size : PART_BYTES;
    sender->part.data = (ProtobufCBinaryData){size, (uint8_t *)sender->rest.data};
    if (size > 0)
        sender->rest = (Bytes){(const char *)sender->rest.data + size, sender->rest.size - size};
}

static Status take_from_external(Sender *sender)
{
    if (sender->file < 0) {
        int64_t size;
        sender->part.external_file = (char *)sender->externals.items[sender->opened++];
        TRY(confined_open(sender->folder, sender->part.external_file, &sender->file, &size));
    }
    ssize_t got = TEMP_FAILURE_RETRY(read(sender->file, sender->buffer, PART_BYTES));
    if (got < 0)
        return status_from_errno(errno, "cannot read %s", sender->externals.items[sender->opened - 1]);
    if (got == 0)
        file_close(&sender->file);
    sender->part.data = (ProtobufCBinaryData){(size_t)got, sender->buffer};
    return OK;
}

static Status next_part(void *context, const ProtobufCMessage **out_part)
{
    Sender *sender = context;
    compute__v1__upload_request__init(&sender->part);
    *out_part = &sender->part.base;
    if (sender->rest.size > 0)
        take_from_memory(sender);
    else if (sender->file >= 0 || sender->opened < sender->externals.count)
        return take_from_external(sender);
    else
        *out_part = NULL;
    return OK;
}

/* Each is tried now, so that gigabytes are not sent for nothing. */
static Status find_externals(Arena *arena, Sender *sender)
{
    TRY(onnx_external_files(arena, sender->rest, &sender->externals));
    FOR_EACH (name, sender->externals) {
        int64_t size;
        TRY(confined_open(sender->folder, *name, &sender->file, &size));
        file_close(&sender->file);
    }
    sender->buffer = arena_alloc(arena, PART_BYTES);
    return OK;
}

Status upload_send(Arena *arena, ComputeClient *client, Compute__V1__UploadRequest heading, Bytes file,
                   const char *folder, void **out_response)
{
    Sender sender = {.part = heading, .rest = file, .folder = folder, .file = -1};
    if (folder)
        TRY(status_context(find_externals(arena, &sender), "%s", heading.file_name));
    take_from_memory(&sender);
    Rpc rpc = {METHOD_UPLOAD, &sender.part, 1, &compute__v1__upload_response__descriptor};
    Status failure = client_stream(client, &rpc, (MoreRequests){next_part, &sender}, arena, out_response);
    file_close(&sender.file);
    return failure;
}
