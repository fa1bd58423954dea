/* What a worker's plans share: loaded kernels, and constants in device memory. Each is held by key, for as
 * long as any plan uses it. */
#pragma once

#include "backends/worker/context.h"

typedef struct Held {
    Hash key;
    int users;
    struct Held *next; /* in its bucket */

    DeviceKernel *kernel; /* or else it is a constant */
    struct Block *block;
    DeviceAddress address;
    int64_t bytes;
    bool filled; /* it has been copied in, or prepared */
} Held;

enum { STORE_BUCKETS = 256 };

/* Start one as `Store store = {.context = context}`. */
typedef struct {
    DeviceContext *context;
    Held *buckets[STORE_BUCKETS];
    int kernel_count;
} Store;

typedef struct {
    Hash key;
    int64_t bytes;
    Held **out_held;
    bool is_new; /* set by the store */
} ConstantRequest;

/* NULL if it is not held. */
Held *store_find(const Store *store, Hash key);

/* After a failure of either of these, the caller still releases whatever was set. */
MUST_USE Status store_hold_kernel(Store *store, Hash key, Bytes binary, Held **out_held);

/* Those that are new lie side by side in as few allocations as the device allows. Such a one can use huge
 * pages, and goes with the last of its constants. */
MUST_USE Status store_hold_constants(Store *store, ConstantRequest *requests, int count);

/* Harmless to NULL. */
void store_release(Store *store, Held *held);
