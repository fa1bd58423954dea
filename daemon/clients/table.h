/* Every client that there has been since the start, and their calls in flight. */
#pragma once

#include <pthread.h>

#include "common/name_index.h"
#include "daemon/clients/audit.h"
#include "daemon/clients/caller.h"
#include "daemon/fleet/fleet.h"

/* Only the loop changes it. */
typedef struct ClientTable {
    Arena arena;
    const Config *config;
    Fleet *fleet;
    Audit audit;
    /* Held to change the configuration or `clients`, by gRPC's thread to read them, and for `trust`. */
    pthread_mutex_t lock;
    Trust trust;

    /* A group's member joins with its first call. Those that were removed stay, with no `spec`. */
    LIST(Client *) clients;
    NameIndex names;            /* of those */
    TAILQ_HEAD(, Caller) calls; /* the oldest first, through `link` */
    Caller *cursor;             /* for a walk during which any call may end: it moves on from one that does */
    uint64_t last_call_id;
} ClientTable;

/* Both must outlive it. */
void client_table_open(ClientTable *table, const Config *config, Fleet *fleet);
void client_table_close(ClientTable *table);

/* Gives each client what the configuration and the fleet now have for it. Hold the lock. */
void client_table_update(ClientTable *table);

/* NULL if there has been none of that name. */
Client *client_table_find(const ClientTable *table, const char *name);

/* For a name under which something is stored, whether or not the configuration has it. */
Client *client_table_reserve(ClientTable *table, const char *name);

Client *client_table_find_or_add(ClientTable *table, const Identity *identity);
