#include "backends/worker/store.h"

#include <errno.h>
#include <stdlib.h>

#include "common/file.h"

/* A loaded library takes several of the 65,530 mappings that a process may have. */
enum { MAX_KERNELS = 8192 };

typedef struct Block {
    DeviceMemory memory;
    int users;
} Block;

static Status out_of_memory(void)
{
    return status_from_errno(ENOMEM, "cannot load a plan");
}

Held *store_find(const Store *store, Hash key)
{
    Held *held = store->buckets[key.bytes[0] % STORE_BUCKETS];
    while (held && !hash_equal(held->key, key))
        held = held->next;
    return held;
}

/* Finds the entry or makes an empty one, and counts one more user. */
static Status hold(Store *store, Hash key, Held **out_held)
{
    Held *held = store_find(store, key);
    if (!held) {
        held = malloc(sizeof *held);
        if (!held)
            return out_of_memory();
        Held **bucket = &store->buckets[key.bytes[0] % STORE_BUCKETS];
        *held = (Held){.key = key, .next = *bucket};
        *bucket = held;
    }
    held->users++;
    *out_held = held;
    return OK;
}

Status store_hold_kernel(Store *store, Hash key, Bytes binary, Held **out_held)
{
    TRY(hold(store, key, out_held));
    if ((*out_held)->kernel)
        return OK;
    if (store->kernel_count == MAX_KERNELS)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "the device has %d kernels loaded; unload a function",
                            MAX_KERNELS);
    TRY(store->context->backend->load(store->context->device, binary, &(*out_held)->kernel));
    store->kernel_count++;
    return OK;
}

static Status make_block(Store *store, int64_t bytes, Block **out_block)
{
    DeviceMemory memory;
    TRY(context_allocate(store->context, bytes, &memory));
    *out_block = malloc(sizeof **out_block);
    if (!*out_block) {
        context_release(store->context, &memory);
        return out_of_memory();
    }
    **out_block = (Block){.memory = memory};
    return OK;
}

static void place_in(Block *block, int64_t *end, Held *held)
{
    held->block = block;
    held->address = device_address_plus(block->memory.address, buffer_place(end, held->bytes));
    block->users++;
}

/* Makes one block for the first request, and for as many of the later new ones as will fit. */
static Status place_constants(Store *store, const ConstantRequest *requests, int count)
{
    int64_t total = buffer_align(requests[0].bytes), end = 0;
    int fitting = 1;
    for (; fitting < count; fitting++) {
        int64_t longer = total;
        buffer_place(&longer, requests[fitting].is_new ? requests[fitting].bytes : 0);
        if (longer > store->context->largest_allocation)
            break;
        total = longer;
    }
    Block *block;
    TRY(make_block(store, total, &block));
    place_in(block, &end, *requests[0].out_held);
    for (int i = 1; i < fitting; i++)
        if (requests[i].is_new)
            place_in(block, &end, *requests[i].out_held);
    return OK;
}

Status store_hold_constants(Store *store, ConstantRequest *requests, int count)
{
    for (int i = 0; i < count; i++) {
        TRY(hold(store, requests[i].key, requests[i].out_held));
        Held *held = *requests[i].out_held;
        requests[i].is_new = held->users == 1;
        if (requests[i].is_new)
            held->bytes = requests[i].bytes;
        else if (held->bytes != requests[i].bytes)
            return status_error(STATUS_INTERNAL, "two constants of different sizes have the same key");
    }
    for (int i = 0; i < count; i++)
        if (!(*requests[i].out_held)->block)
            TRY(place_constants(store, requests + i, count - i));
    return OK;
}

void store_release(Store *store, Held *held)
{
    if (!held || --held->users > 0)
        return;
    if (held->kernel) {
        store->context->backend->unload(store->context->device, held->kernel);
        store->kernel_count--;
    }
    if (held->block && --held->block->users == 0) {
        context_release(store->context, &held->block->memory);
        free(held->block);
    }
    Held **link = &store->buckets[held->key.bytes[0] % STORE_BUCKETS];
    while (*link != held)
        link = &(*link)->next;
    *link = held->next;
    free(held);
}
