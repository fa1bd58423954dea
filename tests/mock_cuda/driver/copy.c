/* Copies and fills, which wait for no more than "API synchronization behavior" says that they do. */
#include <string.h>

#include "tests/mock_cuda/driver/driver.h"

typedef struct {
    CUdeviceptr to, from; /* each a device's or pinned; with no `from`, the bytes are in `staged` */
    size_t size;
    char staged[];
} Copy;

typedef struct {
    CUdeviceptr to;
    size_t size;
    unsigned char value;
} Fill;

static void *reach(CUdeviceptr address, size_t size)
{
    return is_pinned((void *)address, size) ? (void *)address : mock_resolve(address, size);
}

static CUresult run_copy(void *data)
{
    const Copy *copy = data;
    void *to = reach(copy->to, copy->size);
    const void *from = copy->from ? reach(copy->from, copy->size) : copy->staged;
    REQUIRE(to && from, ILLEGAL_ADDRESS, "memory was freed while a copy was waiting to use it");
    memmove(to, from, copy->size);
    return CUDA_SUCCESS;
}

static CUresult run_fill(void *data)
{
    const Fill *fill = data;
    void *to = mock_resolve(fill->to, fill->size);
    REQUIRE(to, ILLEGAL_ADDRESS, "memory was freed while a fill was waiting to use it");
    memset(to, fill->value, fill->size);
    return CUDA_SUCCESS;
}

static CUresult check_device(const char *call, CUdeviceptr address, size_t size)
{
    REQUIRE(size == 0 || mock_resolve(address, size), INVALID_VALUE,
            "%s: no device allocation holds the %zu bytes at %#llx", call, size, address);
    return CUDA_SUCCESS;
}

static CUresult check_host(const char *call, const void *address, size_t size)
{
    REQUIRE(size == 0 || (address && !is_device_address(address)), INVALID_VALUE, "%s: %p is not the host's",
            call, address);
    REQUIRE(!is_pinned(address, 1) || is_pinned(address, size), INVALID_VALUE,
            "%s: the copy runs past the end of its pinned memory", call);
    return CUDA_SUCCESS;
}

static CUresult enqueue_copy(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return size ? mock_enqueue(stream, run_copy, &(Copy){to, from, size}, sizeof(Copy)) : CUDA_SUCCESS;
}

/* Pinned memory is read when the copy runs, and pageable memory at once. */
EXPORT CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    ENTER();
    TRY(check_device(__func__, to, size));
    TRY(check_host(__func__, from, size));
    if (size == 0 || is_pinned(from, size))
        return enqueue_copy(stream, to, (uintptr_t)from, size);
    mock_note("pageable_copy");
    Copy *copy = mock_allocate(sizeof *copy + size);
    *copy = (Copy){.to = to, .size = size};
    memcpy(copy->staged, from, size);
    CUresult result = mock_enqueue(stream, run_copy, copy, sizeof *copy + size);
    free(copy);
    return result;
}

EXPORT CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER();
    TRY(check_host(__func__, to, size));
    TRY(check_device(__func__, from, size));
    if (size == 0 || is_pinned(to, size))
        return enqueue_copy(stream, (uintptr_t)to, from, size);
    mock_note("pageable_copy");
    TRY(stream_synchronise(__func__, stream));
    memcpy(to, mock_resolve(from, size), size);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER();
    TRY(check_device(__func__, to, size));
    TRY(check_device(__func__, from, size));
    return enqueue_copy(stream, to, from, size);
}

EXPORT CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream)
{
    ENTER();
    TRY(check_device(__func__, to, size));
    return size ? mock_enqueue(stream, run_fill, &(Fill){to, size, value}, sizeof(Fill)) : CUDA_SUCCESS;
}
