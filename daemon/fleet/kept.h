/* Tensors that stay on a device between calls: their handles, owners and leases. Workers hold the bytes.
 *
 * A tensor lives while it has a handle that its client can use, or a use by some call. So a client may free
 * one at any time, and the calls that have it already still finish. */
#pragma once

#include <sys/queue.h>

#include "daemon/fleet/station.h"

enum { HANDLE_RANDOM_BYTES = 16, HANDLE_SIZE = 2 * HANDLE_RANDOM_BYTES + 1 };

typedef struct KeptTensor {
    char handle[HANDLE_SIZE]; /* first, so that a tensor is its own key */
    Tenant *client;
    Station *station;
    KeptBuffer buffer;
    /* It has data only if it is small. Such values may decide a size, so its maker copies them here too. */
    Tensor value;

    struct KeptTable *table;
    int uses;
    bool is_published;
    bool is_lost; /* with its worker, once it was published */
    int64_t expires_at;
    TAILQ_ENTRY(KeptTensor) link;
} KeptTensor;

typedef struct KeptTable {
    const Limits *limits;
    void *by_handle;
    TAILQ_HEAD(KeptLeases, KeptTensor) leases; /* of all that are published; the first to end is first */
    Alarm *alarm;                              /* set for that one, if any */
    int count;
    int64_t last_id;
} KeptTable;

/* `limits` must outlive it. */
void kept_open(KeptTable *table, uv_loop_t *loop, const Limits *limits);

/* No tensor may be in use. Their buffers are left to go with the workers. */
void kept_close(KeptTable *table);

/* Names a tensor like `type`, of which the caller has a use. A run or a copy then makes its buffer. */
MUST_USE Status kept_create(KeptTable *table, Tenant *client, Station *station, const Tensor *type,
                            KeptTensor **out_tensor);

/* Makes the handle usable and starts the lease. Call it from the `done` of what filled the buffer. */
void kept_publish(KeptTensor *tensor);

/* Ends the handle. Unless the caller has a use, the tensor may be gone after this. */
void kept_withdraw(KeptTensor *tensor);

/* NULL alike if there is none, and if it is another client's. */
KeptTensor *kept_find(const KeptTable *table, const Tenant *client, const char *handle);
MUST_USE Status kept_not_found(const char *handle);

/* Finds a tensor whose bytes are still there, and renews its lease. Retain it to keep it past the handler. */
MUST_USE Status kept_look_up(const KeptTable *table, const Tenant *client, const DeviceView *view,
                             const char *handle, KeptTensor **out_tensor);

/* The station's worker has gone, and the tensors there with it. */
void kept_note_loss(KeptTable *table, const Station *station);

/* Withdraws those of a client's that are not on `devices`. */
void kept_confine(KeptTable *table, const Tenant *client, DeviceSet devices);

void kept_renew(KeptTensor *tensor);

/* A lease does not end during a use, and starts afresh after it. Both are harmless to NULL. */
KeptTensor *kept_retain(KeptTensor *tensor);
void kept_release(KeptTensor *tensor);
