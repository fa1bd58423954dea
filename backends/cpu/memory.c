#include "backends/cpu/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/buffer.h"
#include "common/file.h"
#include "common/huge_pages.h"
#include "common/machine.h"

enum { SMALLEST_MAPPING = 64 << 10, WORTH_ASKING = 16 << 20 };

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* The last part gets a huge page only if it would fill half of one. */
static size_t mapping_length(size_t bytes)
{
    return round_up(bytes, bytes % HUGE_PAGE >= HUGE_PAGE / 2 ? HUGE_PAGE : (size_t)getpagesize());
}

/* With overcommit, a mapping that cannot be backed succeeds, and its first use gets the process killed. */
static Status check_available(size_t bytes)
{
    if (bytes < WORTH_ASKING)
        return OK;
    int64_t available = machine_limits().memory_available;
    if (bytes > (size_t)available)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "needs %zu MiB, and the machine has %zu MiB free",
                            bytes >> 20, (size_t)available >> 20);
    return OK;
}

Status memory_allocate(size_t bytes, void **out_memory)
{
    if (bytes < SMALLEST_MAPPING) {
        *out_memory = aligned_alloc(BUFFER_ALIGNMENT, round_up(bytes ? bytes : 1, BUFFER_ALIGNMENT));
        return *out_memory ? OK : status_from_errno(ENOMEM, "cannot allocate %zu bytes", bytes);
    }
    TRY(check_available(bytes));
    size_t length = mapping_length(bytes);
    if (!(*out_memory = huge_pages_map(length)))
        return status_from_errno(errno, "cannot allocate %zu bytes", length);

    /* Both are only advice, which an older kernel may refuse. */
    madvise(*out_memory, length, MADV_HUGEPAGE);
    madvise(*out_memory, length, MADV_POPULATE_WRITE);
    return OK;
}

void memory_release(void *memory, size_t bytes)
{
    if (bytes < SMALLEST_MAPPING)
        free(memory);
    else
        munmap(memory, mapping_length(bytes));
}
