/* The names that functions go by. An upload is its sender's alone, and hides a public function of the same
 * name from them. Of the public ones, those from model_dir hide those built in. A public
 * function that a client may not see does not exist, for that client. */
#pragma once

#include "daemon/cache/plan_cache.h"
#include "daemon/clients/table.h"
#include "daemon/functions/shelf.h"

typedef LIST(const Listing *) ListingList;

/* By name and version. */
void listings_sort(ListingList list);

typedef struct {
    Arena arena;
    uv_loop_t *loop;
    PlanCache *plans;
    const char *state_dir;
    Listings built_in, model_dir;
    LIST(Shelf *) shelves;
    bool loaded;                  /* model_dir has been read once */
    struct Restorer *restorer;    /* NULL once the stored uploads are back */
    TAILQ_HEAD(, Loader) loaders; /* the first has the turn */
    Alarm *expiry;
} Registry;

/* It starts to bring back the uploads that are stored in `state_dir`, unless `clients` is NULL. */
void registry_open(Registry *registry, uv_loop_t *loop, PlanCache *plans, ClientTable *clients,
                   const char *state_dir);
void registry_close(Registry *registry);
void registry_end_restoring(Registry *registry);
bool registry_is_ready(const Registry *registry);

/* Made on first use. It lasts as long as the registry. */
Shelf *registry_shelf(Registry *registry, const Client *client);

/* Empty for a client with no shelf, and for NOBODY. */
const Listings *registry_uploads_of(const Registry *registry, const Client *client);

/* Listings are valid until the registry next changes. `version` may be "" for the highest. */
MUST_USE Status registry_find(Registry *registry, const Client *caller, const char *name, const char *version,
                              const Listing **out_listing);

/* The same, but it must be a function, and one that has never loaded gives its failure. */
MUST_USE Status registry_find_ready(Registry *registry, const Client *caller, const char *name,
                                    const char *version, const Listing **out_listing);

/* The files with schedules for a function or the ops that it calls, other than their own, in the order in
 * which they win: the caller's uploads, the latest first, and then those in model_dir that name a public one
 * of them. Their text is copied to `arena`. */
StoredSchedules registry_find_schedules(Arena *arena, const Registry *registry, const Client *caller,
                                        const Listing *listing);

/* Each is narrower than the one before. */
typedef enum { LIST_ALL, LIST_FUNCTIONS, LIST_READY } ListingFilter;

/* What the caller sees, by name and version, less temporary uploads. */
ListingList registry_list(Arena *arena, const Registry *registry, const Client *caller, ListingFilter filter);

/* Replaces all the functions of model_dir at once, or `only` those from files of these names, borrowing
 * `files`. A function whose bytes and ops are the same stays as it is, with its plans and statistics, and so
 * does one whose replacement failed. */
void registry_publish(Registry *registry, const LoadedFile *files, int count, const Names *only);

/* Stops serving every version of a name in model_dir, and the ensembles that use it. They stay listed. With
 * `with_steps`, so do its steps, unless another ensemble uses them. */
void registry_withdraw(Registry *registry, const char *name, bool with_steps);
