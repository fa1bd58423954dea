#include "daemon/functions/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/file.h"
#include "daemon/owned.h"

Status snapshot_create(FunctionKind kind, const char *file_name, int memfd, Snapshot **out_snapshot)
{
    Snapshot *snapshot = *out_snapshot = snapshot_retain(NEW_OWNED(Snapshot));
    snapshot->kind = kind;
    snapshot->file_name = arena_format(&snapshot->arena, "%s", file_name);
    snapshot->memfd = fcntl(memfd, F_DUPFD_CLOEXEC, 0);
    struct stat about;
    if (snapshot->memfd < 0 || fstat(snapshot->memfd, &about) != 0)
        return status_from_errno(errno, "cannot keep %s", file_name);
    snapshot->size = about.st_size;
    return kind == FUNCTION_OP ? shared_memory_map(memfd, false, &snapshot->text) : OK;
}

Snapshot *snapshot_retain(Snapshot *snapshot)
{
    if (snapshot)
        snapshot->references++;
    return snapshot;
}

void snapshot_release(Snapshot *snapshot)
{
    if (!snapshot || --snapshot->references > 0)
        return;
    shared_memory_close(&snapshot->text);
    file_close(&snapshot->memfd);
    owned_free(snapshot);
}

SourceFile snapshot_text(const Snapshot *snapshot)
{
    return (SourceFile){snapshot->file_name, snapshot->text.data, snapshot->text.size};
}
