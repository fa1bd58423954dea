/* A name, and what it stands for: a function, a file of schedules, or a file that did not load. */
#pragma once

#include <sys/queue.h>

#include "daemon/clients/client.h"
#include "daemon/functions/function.h"

/* The daemon itself, which has no uploads and sees every public function. */
#define NOBODY ((const Client *)NULL)

typedef enum { ORIGIN_BUILT_IN, ORIGIN_MODEL_DIR, ORIGIN_UPLOAD, ORIGIN_TEMPORARY } Origin;

typedef struct Listing {
    Arena arena;
    TAILQ_ENTRY(Listing) link;
    const char *name;
    FunctionFile file;
    Origin origin;

    /* It has a reference to one of these, or to neither if it cannot serve. */
    Function *function;
    Snapshot *schedules; /* these go by their file's name, so that they hide no function */

    Status failure;   /* of the latest attempt to load it */
    bool is_unloaded; /* by name, until it is loaded again */
    int64_t used_at;

    /* Only of an upload */
    const Client *owner;
    Function *unlinked; /* what `function` is made from, as its owner's ops and rights allow */
    uint64_t upload_number;
    int64_t upload_size;
} Listing;

typedef TAILQ_HEAD(Listings, Listing) Listings;

/* Appends one that stands for nothing yet. */
Listing *listings_add(Listings *listings, Origin origin, const char *name, const FunctionFile *file);

/* These retire functions, whose plans the caller should then sweep. */
void listings_remove(Listings *listings, Listing *listing);
void listings_clear(Listings *listings);
void listing_set_function(Listing *listing, Function *function);

/* NULL if the caller sees none of that name. Of several versions it gives the highest, and one that serves if
 * any does. */
Listing *listings_find(const Listings *listings, const Client *caller, const char *name);

/* Takes a copy of the names that it does not have among its steps. */
void listing_add_steps(Listing *listing, Names steps);

/* Whether it is an ensemble with a step that the client's `models` do not allow. */
bool listing_hides_steps(const Listing *listing, const Client *client);

/* A copy of its failure, as far as the client may know it. */
MUST_USE Status listing_explain(const Listing *listing, const Client *client);

bool listing_is_public(const Listing *listing);
bool listing_has_loaded(const Listing *listing);
