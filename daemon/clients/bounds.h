/* How much of the daemon one client's calls may hold. Each refusal is RESOURCE_EXHAUSTED. */
#pragma once

#include "daemon/clients/table.h"

/* For a call whose request has not been read. On any thread, with the table's lock. */
MUST_USE Status bounds_check_arrival(const Client *client);

/* For one more call that may have to wait. `running` of the client's do not; off the loop, give the most that
 * there could be. */
MUST_USE Status bounds_check_queue(const ClientTable *table, const Client *client, int running);

/* For `bytes` more of a buffer of limits.max_buffered, in which the client holds `own` of `all`. */
MUST_USE Status bounds_check_bytes(const ClientTable *table, const Client *client, int64_t own, int64_t all,
                                   int64_t bytes);
