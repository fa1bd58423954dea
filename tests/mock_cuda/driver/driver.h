/* The mock driver's own state. Each card has only its primary context. */
#pragma once

#include "tests/mock_cuda/kernel.h"
#include "tests/mock_cuda/mock.h"

typedef enum { DEVICE_MEMORY, PINNED_MEMORY, STREAM, EVENT, MODULE, FUNCTION } ResourceKind;

/* The start of everything that a context owns. A record outlives its resource, until the context ends, so
 * that a stale handle is noticed. */
typedef struct Resource {
    struct Resource *next;
    ResourceKind kind;
    bool is_destroyed;
} Resource;

typedef struct {
    int index; /* in PCI order */
    int architecture;
    size_t memory;
    char flaws[64];

    int retained;
    CUresult sticky;
    size_t memory_used;
    Resource *live, *destroyed;
    CUstream legacy_stream;
} Card;

#define REQUIRE(condition, error, ...)                      \
    do {                                                    \
        if (!(condition)) {                                 \
            mock_complain(CUDA_ERROR_##error, __VA_ARGS__); \
            return CUDA_ERROR_##error;                      \
        }                                                   \
    } while (0)

/* The first line of a call that needs a current context. */
#define ENTER() TRY(mock_enter(__func__, NULL))

/* cards.c */
CUresult require_initialised(const char *call);
CUresult card_find(const char *call, CUdevice ordinal, Card **out_card);
int driver_version(void);

/* context.c. Resources belong to the current card. */
Card *current_card(void);
void *resource_create(ResourceKind kind, size_t size);
CUresult resource_check(const char *call, const void *handle, ResourceKind kind);
void resource_destroy(void *handle);

/* journal.c. Whether the file that MOCK_CUDA_TRIP names exists, which this removes. */
bool trip_is_set(void);

/* memory.c */
bool is_pinned(const void *address, size_t bytes);
bool is_device_address(const void *address);
/* What a kernel is given for a pointer. It faults on use unless the card may use it. */
void *kernel_pointer(CUdeviceptr address);
/* Whether the bytes just outside this address's allocation are untouched. */
bool margins_are_intact(CUdeviceptr address);
void memory_release(Resource *resource);

/* stream.c. NULL is the legacy default stream. */
CUresult stream_synchronise(const char *call, CUstream handle);
CUresult context_synchronise(void);
void stream_release(Resource *resource);

/* module.c */
void module_release(Resource *resource);

/* grid.c */
CUresult grid_run(const MockKernel *chosen, MockIndex grid, MockIndex block, const void *values);
