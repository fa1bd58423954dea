/* Brings the stored uploads back at the start: reads them on another thread, has compile processes check
 * them, and then lists them all at once. */
#pragma once

#include "daemon/clients/table.h"
#include "daemon/functions/registry.h"

/* `registry->restorer` is set until it is done. */
void restore_start(Registry *registry, ClientTable *clients);

/* Frees it, perhaps later, having listed nothing. */
void restore_cancel(struct Restorer *restorer);
