#include "backends/buffer.h"

int64_t buffer_align(int64_t bytes)
{
    if (bytes < 0 || bytes > INT64_MAX - BUFFER_ALIGNMENT)
        return INT64_MAX;
    return (bytes + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
}

int64_t buffer_place(int64_t *end, int64_t bytes)
{
    int64_t offset = *end;
    if (__builtin_add_overflow(offset, buffer_align(bytes), end))
        *end = INT64_MAX;
    return offset;
}

bool buffer_fits(int64_t offset, int64_t bytes, int64_t room)
{
    return offset >= 0 && bytes >= 0 && offset <= room && bytes <= room - offset;
}
