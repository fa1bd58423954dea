/* A configuration that has been read, with the devices that it names, and is not yet in force. */
#pragma once

#include "daemon/fleet/inventory.h"

/* It starts zeroed. */
typedef struct {
    Arena arena;
    Config config;
    Inventory devices;
} Draft;

/* Each of these reads files, and may wait for drivers and a directory service. */

/* A NULL `path` means the default. It leaves the devices out. */
MUST_USE Status draft_read(Draft *draft, const char *path);

/* Fails if a client is given a card that the machine turns out to lack. */
MUST_USE Status draft_find_devices(Draft *draft);

/* Both, to replace `config` and its `devices`. Fails if that would take a restart. */
MUST_USE Status draft_read_again(Draft *draft, const Config *config, Inventory devices);
