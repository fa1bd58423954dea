/* What a client shows of itself: its channel's security, and the headers of each call. */
#pragma once

#include <grpc/grpc.h>

#include "client/lib/address.h"
#include "client/lib/settings.h"

typedef struct {
    grpc_metadata items[2];
    size_t count;
} Headers;

/* Refuses to put a token where a network could read it. The headers live in `arena`. */
MUST_USE Status credentials_make_headers(Arena *arena, const Settings *settings, Route route,
                                         Headers *out_headers);

/* gRPC must have been started. The caller releases them. */
MUST_USE Status credentials_for_channel(const Settings *settings, Route route,
                                        grpc_channel_credentials **out_credentials);
