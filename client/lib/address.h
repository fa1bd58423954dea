/* Addresses as users write them, turned into the URIs that gRPC dials. */
#pragma once

#include "common/arena.h"

typedef enum {
    ROUTE_UNIX,
    ROUTE_LOOPBACK, /* in clear, but it cannot leave this machine */
    ROUTE_CLEAR,
    ROUTE_TLS
} Route;

typedef struct {
    const char *uri;
    Route route;
} Endpoint;

/* It looks no name up, so `localhost` is the only one that counts as this machine. */
MUST_USE Status address_parse(Arena *arena, const char *address, Endpoint *out_endpoint);
