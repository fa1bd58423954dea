/* Somebody who may call: an entry of the configuration's `clients`, or one member of an entry's groups. */
#pragma once

#include <sys/queue.h>

#include "common/histogram.h"
#include "config/client_spec.h"
#include "daemon/fleet/tenant.h"
#include "daemon/fleet/view.h"
#include "daemon/rpc/call.h"

/* It is never freed, so anything may point to it. A reload changes it in place. */
typedef struct Client {
    /* "alice", "lab/USER", or with no `clients` "unix:USER". What it has uploaded is stored under this. */
    const char *name;
    const ClientSpec *spec; /* NULL while the configuration lacks it; a reload frees it */
    bool is_admin;
    Priority priority;
    int64_t upload_quota;
    int max_uploads;
    DeviceView devices;
    Tenant tenant;

    TAILQ_HEAD(, Caller) calls; /* in flight, the oldest first, through `client_link` */
    atomic_int work_in_flight;  /* those of them that may wait */
    RpcTab tab;
    int64_t region_bytes;
    /* Calls that named a function and have ended, and calls of any kind that found its queue full. */
    uint64_t requests_succeeded, requests_failed, requests_refused;
    uint64_t requests_served[MAX_DEVICES]; /* those that succeeded, by where they ended */
    Histogram durations;                   /* of its inferences that succeeded */
} Client;

/* Whether it may know of the other's requests and use, and cancel them. */
static inline bool client_oversees(const Client *client, const Client *other)
{
    return client->is_admin || client == other;
}

/* Whether its `models` allow the public function of that name. */
bool client_may_see(const Client *client, const char *function);

/* Each fails with a PERMISSION_DENIED that names the setting. */
MUST_USE Status client_permit_admin(const Client *client);
MUST_USE Status client_permit_upload(const Client *client);
MUST_USE Status client_permit_native_kernels(const Client *client);
