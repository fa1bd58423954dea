/* A library to preload. It counts a process's bulk copies and large allocations, in bytes, in the file
 * $METER_FOLDER/PID. Build it with -fno-builtin. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BULK = 1 << 10, LARGE = 512 << 10 };

typedef struct {
    _Atomic uint64_t copied, allocated;
} Counts;

static Counts early, *counts = &early;

/* glibc's own routines, under names that are not replaced here. */
void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_move(void *to, const void *from, size_t size, size_t room) __asm__("__memmove_chk");

__attribute__((constructor)) static void open_counts(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", getenv("METER_FOLDER"), getpid());
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file >= 0 && ftruncate(file, sizeof(Counts)) == 0)
        counts = mmap(NULL, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

void *malloc(size_t size)
{
    counts->allocated += size >= LARGE ? size : 0;
    return real_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    counts->allocated += nmemb * size >= LARGE ? nmemb * size : 0;
    return real_calloc(nmemb, size);
}

void *memmove(void *to, const void *from, size_t size)
{
    counts->copied += size >= BULK ? size : 0;
    return real_move(to, from, size, size);
}

void *memcpy(void *to, const void *from, size_t size)
{
    return memmove(to, from, size);
}
