/* Devices as a caller is told of them. */
#pragma once

#include "daemon/clients/caller.h"
#include "daemon/fleet/fleet.h"
#include "proto/compute.pb-c.h"

/* A repeated field of those in `wanted` that the caller sees. It lives in the call's arena. */
Compute__V1__Device **devices_describe(const Fleet *fleet, const Caller *caller, DeviceSet wanted,
                                       size_t *out_count);

void devices_describe_library(Arena *arena, const char *name, const char *built_against, const char *loaded,
                              Compute__V1__GetStatusResponse__Library *library);
