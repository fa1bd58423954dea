/* The plans that a worker holds. They are only a cache, so they go before any run is refused for memory. */
#pragma once

#include "common/arena.h"
#include "daemon/fleet/run.h"

typedef struct {
    uint64_t id;
    Hash function;
    const Tenant *owner; /* NULL for a public function */
    int64_t weights;
    bool is_unfinished; /* its load yielded: it takes memory, but cannot run yet */
} ResidentPlan;

/* Start one as `Residents residents = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    LIST(ResidentPlan) plans; /* the least recently used first */
    LIST(uint64_t) to_drop;   /* the worker has yet to be told */
} Residents;

ResidentPlan resident_for(const Run *run);

bool residents_hold_plan(const Residents *residents, uint64_t plan);
bool residents_hold_part_of(const Residents *residents, uint64_t plan);
bool residents_hold_function(const Residents *residents, Hash function);
void residents_add(Residents *residents, ResidentPlan plan); /* in place of any with its id */
void residents_touch(Residents *residents, uint64_t plan);
void residents_drop(Residents *residents, uint64_t plan);

/* Drops the colder half of the plans other than `spared`, which keeps the hot ones and takes few tries. */
void residents_drop_cold(Residents *residents, uint64_t spared);

/* Of the tenant's own functions, but for `except`, which may be NULL. A function's plans share their weights.
 */
int64_t residents_private_weights(const Residents *residents, const Tenant *tenant, const Hash *except);

/* Drops the tenant's plans, the coldest first and not those of `except`, until their weights fit `room`. */
void residents_fit_tenant(Residents *residents, const Tenant *tenant, const Hash *except, int64_t room);
