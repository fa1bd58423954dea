#include "client/computectl/training/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"

static Status find_path(Arena *arena, Destination *destination)
{
    const char *name = destination->name;
    char real[PATH_MAX];
    destination->exists = stat(name, &destination->seen) == 0;
    if (destination->exists && !S_ISREG(destination->seen.st_mode))
        return status_error(STATUS_INVALID_ARGUMENT, "cannot write %s: it is %s; give a file's name", name,
                            S_ISDIR(destination->seen.st_mode) ? "a folder" : "not a regular file");
    bool is_usable = destination->exists ? access(name, W_OK) == 0 : errno == ENOENT;
    if (!is_usable || !realpath(destination->exists ? name : file_folder(arena, name), real))
        return status_from_errno(errno, "cannot write %s", name);
    destination->path = destination->exists ? arena_format(arena, "%s", real)
                                            : arena_format(arena, "%s/%s", real, basename(name));
    return OK;
}

Status destination_open(Arena *arena, const char *name, Destination *out_destination)
{
    *out_destination = (Destination){.name = name};
    TRY(find_path(arena, out_destination));
    char *trial =
        arena_format(arena, "%s/" FILE_DRAFT_PREFIX "XXXXXX", file_folder(arena, out_destination->path));
    int file = mkostemp(trial, O_CLOEXEC);
    if (file < 0)
        return status_from_errno(errno, "cannot write %s", name);
    close(file);
    unlink(trial);
    return OK;
}

bool destination_is(const Destination *destination, const char *path)
{
    char real[PATH_MAX];
    return !strcmp(destination->path, realpath(path, real) ? real : path);
}

bool destination_has_changed(const Destination *destination)
{
    struct stat now;
    return stat(destination->path, &now) == 0 &&
           (!destination->exists || now.st_ino != destination->seen.st_ino ||
            memcmp(&now.st_mtim, &destination->seen.st_mtim, sizeof now.st_mtim) != 0);
}

static mode_t usual_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* Not every file system can, and the file's own contents are safe already. */
static void sync_folder(const char *path)
{
    Arena arena = {0};
    int folder = open(file_folder(&arena, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        fsync(folder);
    file_close(&folder);
    arena_free(&arena);
}

Status destination_write(Destination *destination, Bytes contents)
{
    TRY(file_publish_durably(destination->path, contents));
    chmod(destination->path, destination->exists ? destination->seen.st_mode & 0777 : usual_mode());
    sync_folder(destination->path);
    destination->exists = stat(destination->path, &destination->seen) == 0;
    return OK;
}
