/* Lists of functions, in both protocols. */
#pragma once

#include "daemon/functions/registry.h"
#include "proto/compute.pb-c.h"

/* The message borrows from the listing. */
void listing_describe(Arena *arena, const Listing *listing, Compute__V1__Function *message);
