#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"

enum { FIRST_READ = 4096 };

static StatusCode code_for_errno(int error)
{
    switch (error) {
    case ENOENT: return STATUS_NOT_FOUND;
    case EEXIST: return STATUS_ALREADY_EXISTS;
    case EACCES:
    case EPERM: return STATUS_PERMISSION_DENIED;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case ENOMEM:
    case EMFILE:
    case ENFILE:
    case EAGAIN: return STATUS_RESOURCE_EXHAUSTED;
    case EROFS:
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENOEXEC: return STATUS_FAILED_PRECONDITION;
    case EPIPE:
    case ECONNRESET:
    case ECONNREFUSED: return STATUS_UNAVAILABLE;
    case ENAMETOOLONG: return STATUS_INVALID_ARGUMENT;
    default: return STATUS_INTERNAL;
    }
}

Status(status_from_errno)(int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Status context = status_verror(STATUS_INTERNAL, format, arguments);
    va_end(arguments);
    Status status = status_error(code_for_errno(error), "%s: %s", status_message(context), strerror(error));
    status_free(context);
    return status;
}

static Status too_large(const char *name, size_t limit)
{
    return status_error(STATUS_RESOURCE_EXHAUSTED, "%s is larger than the limit of %zu bytes", name, limit);
}

Status file_read_open(Arena *arena, int file, const char *name, size_t limit, Bytes *out_bytes)
{
    struct stat about;
    size_t expected = fstat(file, &about) == 0 && S_ISREG(about.st_mode) ? (size_t)about.st_size : 0;
    if (expected > limit)
        return too_large(name, limit);

    /* The spare byte lets the last read find the end, and then holds the NUL. */
    size_t capacity = expected ? expected + 1 : FIRST_READ, size = 0;
    char *data = arena_alloc(arena, capacity);
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(file, data + size, capacity - size));
        if (got < 0)
            return status_from_errno(errno, "cannot read %s", name);
        if (got == 0)
            break;
        size += (size_t)got;
        if (size > limit)
            return too_large(name, limit);
        if (size == capacity) {
            capacity *= 2;
            data = memcpy(arena_alloc(arena, capacity), data, size);
        }
    }
    *out_bytes = (Bytes){data, size};
    return OK;
}

Status file_read(Arena *arena, const char *path, size_t limit, Bytes *out_bytes)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return status_from_errno(errno, "cannot read %s", path);
    Status status = file_read_open(arena, file, path, limit, out_bytes);
    close(file);
    return status;
}

Status file_write_open(int file, const char *name, Bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(file, (const char *)bytes.data + done, bytes.size - done));
        if (written < 0)
            return status_from_errno(errno, "cannot write %s", name);
        done += (size_t)written;
    }
    return OK;
}

Status file_copy_open(int from, const char *name, size_t size, int to)
{
    while (size > 0) {
        ssize_t copied = TEMP_FAILURE_RETRY(sendfile(to, from, NULL, size));
        if (copied < 0)
            return status_from_errno(errno, "cannot read %s", name);
        size = copied ? size - (size_t)copied : 0;
    }
    return OK;
}

static Status publish_through(char *draft, const char *path, Bytes bytes, bool syncs)
{
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return status_from_errno(errno, "cannot write %s", path);
    Status status = file_write_open(file, path, bytes);
    if (!status && syncs && fsync(file) != 0)
        status = status_from_errno(errno, "cannot write %s", path);
    if (close(file) != 0 && !status)
        status = status_from_errno(errno, "cannot write %s", path);
    if (!status && rename(draft, path) != 0)
        status = status_from_errno(errno, "cannot write %s", path);
    if (status)
        unlink(draft);
    return status;
}

static Status publish(const char *path, Bytes bytes, bool syncs)
{
    Arena arena = {0};
    char *draft = arena_format(&arena, "%s/" FILE_DRAFT_PREFIX "XXXXXX", file_folder(&arena, path));
    Status status = publish_through(draft, path, bytes, syncs);
    arena_free(&arena);
    return status;
}

Status file_publish(const char *path, Bytes bytes)
{
    return publish(path, bytes, false);
}

Status file_publish_durably(const char *path, Bytes bytes)
{
    return publish(path, bytes, true);
}

bool file_is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static Status make_folder(const char *path, unsigned mode)
{
    if (mkdir(path, mode) == 0)
        return OK;
    int error = errno == EEXIST ? ENOTDIR : errno;
    return file_is_folder(path) ? OK : status_from_errno(error, "cannot make the folder %s", path);
}

Status file_make_folders(const char *path, unsigned mode)
{
    Arena arena = {0};
    Status status = OK;
    size_t length = strlen(path);
    for (size_t end = 1; end <= length && !status; end++)
        if (end == length || path[end] == '/')
            status = make_folder(arena_string(&arena, path, end), mode);
    arena_free(&arena);
    return status;
}

const char *file_folder(Arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : arena_string(arena, path, (size_t)(slash - path));
}

void file_close(int *file)
{
    if (*file >= 0)
        close(*file);
    *file = -1;
}

bool file_is_readable_by(int file, int64_t deadline)
{
    struct pollfd wanted = {.fd = file, .events = POLLIN};
    int ready;
    do {
        int64_t now = clock_now(), left = deadline > now ? deadline - now : 0;
        ready = ppoll(&wanted, 1, &(struct timespec){left / SECOND, left % SECOND}, NULL);
    } while (ready < 0 && errno == EINTR);
    return ready > 0;
}
