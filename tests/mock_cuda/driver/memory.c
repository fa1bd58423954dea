/* Device memory and pinned memory. Neither is freed with any wait, since the documentation promises none. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/mock_cuda/driver/driver.h"

/* A device address is that of its bytes with this bit set, so the host faults if it uses one. */
#define DEVICE_BIT (1ull << 52)

enum { ALIGNMENT = 256, PAGE = 64 << 10, GUARD_BYTES = 16 << 20 };
enum { POISON = 0xff /* a NaN in every float type */, MARGIN = 0xfd };

/* The bytes end as near as they can to a guard that cannot be touched. The gap, and ALIGNMENT bytes before
 * them, are margins, in which a write is found afterwards. */
typedef struct {
    Resource resource;
    char *mapping, *bytes;
    size_t mapped, size;
} Allocation;

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static Allocation *allocate(ResourceKind kind, size_t size)
{
    size_t padded = round_up(size, ALIGNMENT), open = round_up(padded + ALIGNMENT, PAGE);
    size_t mapped = open + 2 * (size_t)GUARD_BYTES;
    char *mapping = mmap(NULL, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    if (mprotect(mapping + GUARD_BYTES, open, PROT_READ | PROT_WRITE) != 0) {
        munmap(mapping, mapped);
        return NULL;
    }
    char *bytes = mapping + GUARD_BYTES + open - padded;
    memset(bytes - ALIGNMENT, MARGIN, ALIGNMENT);
    memset(bytes, POISON, size);
    memset(bytes + size, MARGIN, padded - size);
    Allocation *allocation = resource_create(kind, sizeof *allocation);
    *allocation = (Allocation){allocation->resource, mapping, bytes, mapped, size};
    return allocation;
}

void memory_release(Resource *resource)
{
    Allocation *allocation = (Allocation *)resource;
    if (allocation->mapping)
        munmap(allocation->mapping, allocation->mapped);
    allocation->mapping = NULL;
}

static Allocation *find(ResourceKind kind, uintptr_t start, size_t size)
{
    for (Resource *resource = current_card()->live; resource; resource = resource->next) {
        Allocation *allocation = (Allocation *)resource;
        if (resource->kind != kind)
            continue;
        uintptr_t offset = start - (uintptr_t)allocation->bytes;
        if (offset <= allocation->size && size <= allocation->size - offset)
            return allocation;
    }
    return NULL;
}

void *mock_resolve(CUdeviceptr address, size_t bytes)
{
    return find(DEVICE_MEMORY, address ^ DEVICE_BIT, bytes) ? (void *)(address ^ DEVICE_BIT) : NULL;
}

bool is_pinned(const void *address, size_t bytes)
{
    return find(PINNED_MEMORY, (uintptr_t)address, bytes);
}

bool is_device_address(const void *address)
{
    return (uintptr_t)address & DEVICE_BIT;
}

void *kernel_pointer(CUdeviceptr address)
{
    if (!address || is_pinned((void *)address, 0))
        return (void *)address;
    void *bytes = mock_resolve(address, 0);
    return bytes ? bytes : (void *)(address | DEVICE_BIT);
}

static bool is_margin(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != (char)MARGIN)
            return false;
    return true;
}

bool margins_are_intact(CUdeviceptr address)
{
    const Allocation *found = find(DEVICE_MEMORY, address ^ DEVICE_BIT, 0);
    return !found || (is_margin(found->bytes - ALIGNMENT, ALIGNMENT) &&
                      is_margin(found->bytes + found->size, round_up(found->size, ALIGNMENT) - found->size));
}

/* Another program holds as much of each card as the file MOCK_CUDA_NEIGHBOUR is long. */
static size_t free_memory(const Card *card)
{
    const char *path = getenv("MOCK_CUDA_NEIGHBOUR");
    struct stat file;
    size_t taken = card->memory_used + (path && stat(path, &file) == 0 ? (size_t)file.st_size : 0);
    return taken < card->memory ? card->memory - taken : 0;
}

EXPORT CUresult cuMemGetInfo_v2(size_t *out_free, size_t *out_total)
{
    ENTER();
    *out_total = current_card()->memory;
    *out_free = free_memory(current_card());
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAlloc_v2(CUdeviceptr *out_address, size_t size)
{
    ENTER();
    REQUIRE(size > 0, INVALID_VALUE, "%s: the size is 0", __func__);
    Card *card = current_card();
    Allocation *allocation = size <= free_memory(card) ? allocate(DEVICE_MEMORY, size) : NULL;
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    card->memory_used += round_up(size, ALIGNMENT);
    mock_note("allocate");
    *out_address = (uintptr_t)allocation->bytes | DEVICE_BIT;
    return CUDA_SUCCESS;
}

static CUresult release(const char *call, ResourceKind kind, uintptr_t start)
{
    Allocation *allocation = find(kind, start, 0);
    REQUIRE(allocation && (uintptr_t)allocation->bytes == start, INVALID_VALUE,
            "%s: no allocation of the current context starts there", call);
    if (kind == DEVICE_MEMORY)
        current_card()->memory_used -= round_up(allocation->size, ALIGNMENT);
    memory_release(&allocation->resource);
    resource_destroy(allocation);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER();
    return address ? release(__func__, DEVICE_MEMORY, address ^ DEVICE_BIT) : CUDA_SUCCESS;
}

EXPORT CUresult cuMemHostAlloc(void **out_memory, size_t size, unsigned flags)
{
    ENTER();
    REQUIRE(size > 0 && flags <= 7, INVALID_VALUE, "%s: bad size or flags", __func__);
    Allocation *allocation = mock_has_flaw("no_pinned_memory") ? NULL : allocate(PINNED_MEMORY, size);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *out_memory = allocation->bytes;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemFreeHost(void *memory)
{
    ENTER();
    return release(__func__, PINNED_MEMORY, (uintptr_t)memory);
}
