/* Renews the leases of a client's kept tensors for as long as the client lives. A thread starts with the
 * first tensor, wakes three times in a lease, and never while there is none. Any thread may call these. */
#pragma once

#include "client/compute.h"
#include "common/arena.h"

typedef struct Leases Leases;

/* It lives in `arena`, and must be closed while the client still works. */
Leases *leases_open(Arena *arena, ComputeClient *client);
void leases_close(Leases *leases);

/* For a tensor whose lease of `seconds` has just begun. Adding one again is harmless. */
void leases_add(Leases *leases, const char *handle, double seconds);
void leases_remove(Leases *leases, const char *handle);
