/* Lists of functions, in both protocols. */
#pragma once

#include "daemon/functions/registry.h"
#include "proto/compute.pb-c.h"

struct Caller;

/* Fails if the caller may not call its function for now. */
MUST_USE Status listing_check_callable(const Listing *listing, const struct Caller *caller);

/* For its owner, or one who may know its failure. The message borrows from the listing. */
void listing_describe(Arena *arena, const Listing *listing, Compute__V1__Function *message);
