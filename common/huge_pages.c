#include "common/huge_pages.h"

#include <stdint.h>
#include <sys/mman.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* from Linux 6.1; an older one refuses it */
#endif

/* Nothing can stop the move once it has begun, so it must be brief. */
enum { MOST_GATHERED = 128 << 20 };

char *huge_pages_map(size_t length)
{
    char *wide = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)wide % HUGE_PAGE;
    if (before)
        munmap(wide, before);
    munmap(wide + before + length, HUGE_PAGE - before);
    return wide + before;
}

/* Few systems give shared memory huge pages as it is touched, but most will collapse it when asked. */
void huge_pages_gather(SharedMemory *memory)
{
    size_t size = memory->size;
    char *aligned = size >= HUGE_PAGE && size <= MOST_GATHERED ? huge_pages_map(size) : NULL;
    if (!aligned)
        return;
    if (mremap(memory->data, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, aligned) == MAP_FAILED) {
        munmap(aligned, size);
        return;
    }
    memory->data = aligned;
    madvise(aligned, size, MADV_COLLAPSE);
}
