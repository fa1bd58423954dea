/* Addresses as users write them, turned into the URIs that gRPC dials. */
#pragma once

#include "common/arena.h"

MUST_USE Status address_to_uri(Arena *arena, const char *address, const char **out_uri);
