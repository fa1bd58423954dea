/* The names that functions go by. An upload is its sender's alone, and hides a public function of the same
 * name from them. Of the public ones, those from model_dir hide those built in. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "daemon/cache/plan_cache.h"
#include "daemon/functions/function.h"

typedef enum { ORIGIN_BUILT_IN, ORIGIN_MODEL_DIR, ORIGIN_UPLOAD, ORIGIN_TEMPORARY } Origin;

typedef struct Listing {
    Arena arena;
    TAILQ_ENTRY(Listing) link;
    const char *name;
    FunctionFile file;
    Origin origin;
    uid_t owner;        /* of an upload */
    Function *function; /* NULL if it has never loaded */
    Status failure;     /* of the latest attempt to load it */
    int64_t used_at;
} Listing;

typedef TAILQ_HEAD(, Listing) Listings;
typedef LIST(const Listing *) ListingList;

typedef struct {
    PlanCache *plans;
    Listings built_in, model_dir, uploads;
    bool loaded; /* model_dir has been read once */
    uint64_t temporary_count;
    Alarm *expiry;
} Registry;

void registry_open(Registry *registry, uv_loop_t *loop, PlanCache *plans);
void registry_close(Registry *registry);

/* Listings are valid until the registry next changes. `version` may be "" for any. */
MUST_USE Status registry_find(Registry *registry, uid_t caller, const char *name, const char *version,
                              const Listing **out_listing);

/* The same, but one that has never loaded gives its failure. */
MUST_USE Status registry_find_ready(Registry *registry, uid_t caller, const char *name, const char *version,
                                    const Listing **out_listing);

typedef enum { LIST_ALL, LIST_READY } ListingFilter;

/* What the caller sees, by name, less temporary uploads. */
ListingList registry_list(Arena *arena, const Registry *registry, uid_t caller, ListingFilter filter);

/* Replaces all the functions of model_dir at once, borrowing `files`. A function whose bytes are the same
 * stays as it is, with its plans and statistics, and so does one whose replacement failed. */
void registry_publish(Registry *registry, const LoadedFile *files, int count);

/* Replaces the owner's upload of that name. A temporary one is given a name of its own instead. */
const Listing *registry_add_upload(Registry *registry, uid_t owner, Origin origin, const FunctionFile *file,
                                   Function *function);
MUST_USE Status registry_remove_upload(Registry *registry, uid_t owner, const char *name);

/* Over all owners. */
void registry_measure_uploads(const Registry *registry, int *out_count, int64_t *out_bytes);
