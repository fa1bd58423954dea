/* A file is first held by O_PATH, which neither waits for a pipe nor wakes a device. It is judged and then
 * opened through that handle, so nothing can be swapped in between. */
#include "common/confined.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"

static Status cannot_open(const char *name)
{
    return status_error(STATUS_INVALID_ARGUMENT, "cannot read %s in the model's folder: %s", name,
                        strerror(errno));
}

static bool is_under(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

static Status judge_and_open(const char *folder, const char *handle, const char *name, int *out_file,
                             int64_t *out_size)
{
    char real_folder[PATH_MAX], real_path[PATH_MAX];
    struct stat about;
    if (!realpath(folder, real_folder) || !realpath(handle, real_path) || stat(handle, &about) != 0)
        return cannot_open(name);
    if (!is_under(real_path, real_folder))
        return status_error(STATUS_INVALID_ARGUMENT,
                            "%s leads out of the model's folder; put the file itself there", name);
    if (!S_ISREG(about.st_mode))
        return status_error(STATUS_INVALID_ARGUMENT, "%s is not a regular file", name);
    *out_size = about.st_size;
    *out_file = open(handle, O_RDONLY | O_CLOEXEC);
    return *out_file < 0 ? cannot_open(name) : OK;
}

Status confined_open(const char *folder, const char *name, int *out_file, int64_t *out_size)
{
    Arena scratch = {0};
    *out_file = -1;
    int held = open(arena_format(&scratch, "%s/%s", folder, name), O_PATH | O_CLOEXEC);
    Status failure = held < 0 ? cannot_open(name)
                              : judge_and_open(folder, arena_format(&scratch, "/proc/self/fd/%d", held), name,
                                               out_file, out_size);
    file_close(&held);
    arena_free(&scratch);
    return failure;
}
