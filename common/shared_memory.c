#include "common/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

enum { SEAL_SIZE = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW };

Status shared_memory_begin(const char *name, int *out_file)
{
    *out_file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return *out_file < 0 ? status_from_errno(errno, "cannot make shared memory") : OK;
}

static Status add_seals(int file, int seals)
{
    return fcntl(file, F_ADD_SEALS, seals) == 0 ? OK : status_from_errno(errno, "cannot seal shared memory");
}

/* F_SEAL_WRITE blocks, and then fails, while the kernel holds any of the pages, as it may just after a write.
 * So it is only for sandboxes that lack the other seal. */
Status shared_memory_seal(int file)
{
    if (fcntl(file, F_ADD_SEALS, SEAL_SIZE | F_SEAL_FUTURE_WRITE) == 0)
        return OK;
    return add_seals(file, SEAL_SIZE | F_SEAL_WRITE);
}

/* Seals a file that was filled with the result `filled`, or closes it. */
static Status seal_or_close(Status filled, int *file)
{
    Status status = filled ? filled : shared_memory_seal(*file);
    if (status)
        file_close(file);
    return status;
}

/* A mapping cannot be empty, but its holder needs an address. */
static size_t mapped_length(size_t size)
{
    return size ? size : 1;
}

Status shared_memory_map(int file, bool writable, SharedMemory *out_memory)
{
    struct stat about;
    if (fstat(file, &about) != 0)
        return status_from_errno(errno, "cannot map shared memory");
    size_t size = (size_t)about.st_size;

    /* Older kernels refuse even a read-only shared mapping of a file that is sealed against writes. */
    void *data = writable ? mmap(NULL, mapped_length(size), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                          : mmap(NULL, mapped_length(size), PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        return status_from_errno(errno, "cannot map %zu bytes of shared memory", size);
    *out_memory = (SharedMemory){data, size, -1};
    return OK;
}

Status shared_memory_create(const char *name, size_t size, SharedMemory *out_memory)
{
    int file;
    TRY(shared_memory_begin(name, &file));
    Status status = ftruncate(file, (off_t)size) == 0
                        ? shared_memory_map(file, true, out_memory)
                        : status_from_errno(errno, "cannot make %zu bytes of shared memory", size);
    if (!status && (status = add_seals(file, SEAL_SIZE)))
        shared_memory_close(out_memory);
    if (status)
        close(file);
    else
        out_memory->file = file;
    return status;
}

void shared_memory_close(SharedMemory *memory)
{
    if (!memory->data)
        return;
    munmap(memory->data, mapped_length(memory->size));
    file_close(&memory->file);
    *memory = (SharedMemory){0};
}

Status shared_memory_from_bytes(const char *name, Bytes bytes, int *out_file)
{
    TRY(shared_memory_begin(name, out_file));
    return seal_or_close(file_write_open(*out_file, "shared memory", bytes), out_file);
}

static Status copy_file(int from, const char *path, size_t limit, int *out_file)
{
    struct stat about;
    if (fstat(from, &about) != 0)
        return status_from_errno(errno, "cannot read %s", path);
    if (!S_ISREG(about.st_mode))
        return status_error(STATUS_INVALID_ARGUMENT, "%s is not a regular file", path);
    size_t size = (size_t)about.st_size;
    if (size > limit)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "%s has %zu bytes, and the limit is %zu", path, size,
                            limit);
    TRY(shared_memory_begin("file", out_file));
    return seal_or_close(file_copy_open(from, path, size, *out_file), out_file);
}

Status shared_memory_from_file(const char *path, size_t limit, int *out_file)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int from = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (from < 0)
        return status_from_errno(errno, "cannot read %s", path);
    Status status = copy_file(from, path, limit, out_file);
    close(from);
    return status;
}
