/* One entry of the `clients` section. */
#pragma once

#include "common/account.h"
#include "common/hash.h"
#include "common/priority.h"

typedef LIST(const char *) Words;

/* One item of an entry's `devices`. */
typedef struct {
    const char *backend;
    const char *name; /* "cuda:1"; NULL for all of the back end's */
    int line;
} DeviceGrant;

/* Every default is filled in. */
typedef struct {
    const char *name;

    LIST(Hash) tokens;
    Words certificates;
    AccountIds users, groups; /* those that this machine knows */
    bool is_anonymous;

    bool has_all_devices;
    LIST(DeviceGrant) devices;
    Words models; /* globs */
    bool is_admin, may_upload, may_send_kernels, sees_all_metrics;
    double weight;
    Priority priority;
    int64_t memory; /* 0 for no quota */
    int64_t upload_quota;
    int max_queued, max_uploads;
} ClientSpec;
