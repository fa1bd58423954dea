/* Somebody who may call: an entry of the configuration's `clients`, or one member of an entry's groups. */
#pragma once

#include "daemon/fleet/tenant.h"
#include "daemon/fleet/view.h"

/* It is never freed, so anything may point to it. A reload changes it in place. */
typedef struct Client {
    const char *name; /* "alice", or "lab/USER"; what it has uploaded is stored under this */
    bool is_admin;
    Priority priority;
    DeviceView devices;
    Tenant tenant;
} Client;

/* Whether its `models` allow the public function of that name. */
bool client_may_see(const Client *client, const char *function);
