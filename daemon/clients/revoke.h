/* Takes from calls in flight, and from kept tensors, what a reload has taken from their clients. */
#pragma once

#include "daemon/clients/table.h"
#include "daemon/functions/registry.h"

/* Call it after `client_table_update`. */
void revoke_lost_rights(ClientTable *table, Registry *registry);
