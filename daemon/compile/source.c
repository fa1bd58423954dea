#include "daemon/compile/source.h"

#include <inttypes.h>
#include <limits.h>

#include "common/bundle.h"
#include "common/confined.h"
#include "common/file.h"
#include "common/machine.h"
#include "common/shared_memory.h"
#include "proto/onnx_external.h"

enum { MAX_FILE_BYTES = INT_MAX }; /* protobuf's own limit */

/* Before anything is copied, since a memfd that outgrows the memory gets some process killed. */
static Status check_files(const char *folder, ExternalFiles files)
{
    int64_t memory = machine_limits().memory, left = memory;
    FOR_EACH (name, files) {
        int file;
        int64_t size = 0;
        TRY(confined_open(folder, *name, &file, &size));
        file_close(&file);
        if ((left -= size) < 0)
            return status_error(STATUS_RESOURCE_EXHAUSTED,
                                "its external files do not fit in the machine's %" PRId64 " bytes of memory",
                                memory);
    }
    return OK;
}

static Status append_file(BundleWriter *writer, const char *folder, const char *name)
{
    int file;
    int64_t size = 0;
    TRY(bundle_begin_file(writer, name));
    TRY(confined_open(folder, name, &file, &size));
    Status failure = file_copy_open(file, name, (size_t)size, writer->file);
    file_close(&file);
    return failure;
}

static Status write_bundle(BundleWriter *writer, Bytes model, const char *folder, ExternalFiles files)
{
    TRY(file_write_open(writer->file, "shared memory", model));
    FOR_EACH (name, files)
        TRY(append_file(writer, folder, *name));
    TRY(bundle_finish(writer));
    return shared_memory_seal(writer->file);
}

/* Replaces `*memfd`, which holds the model, if that has any. */
static Status add_external_files(Arena *arena, Bytes model, const char *folder, int *memfd)
{
    ExternalFiles files;
    TRY(onnx_external_files(arena, model, &files));
    if (files.count == 0)
        return OK;
    TRY(check_files(folder, files));
    file_close(memfd);
    TRY(shared_memory_begin("file", memfd));
    return write_bundle(&(BundleWriter){.arena = arena, .file = *memfd}, model, folder, files);
}

Status source_copy(Arena *arena, FunctionKind kind, const char *path, const char *name, int *out_memfd)
{
    TRY(shared_memory_from_file(path, MAX_FILE_BYTES, out_memfd));
    if (kind != FUNCTION_ONNX)
        return OK;
    SharedMemory model = {0};
    Status failure = shared_memory_map(*out_memfd, false, &model);
    if (!failure)
        failure =
            add_external_files(arena, (Bytes){model.data, model.size}, file_folder(arena, path), out_memfd);
    shared_memory_close(&model);
    if (failure)
        file_close(out_memfd);
    return status_context(failure, "%s", name);
}
