/* One side of a duel: a list of records, the plan that they give, and what is known of its speed. */
#pragma once

#include "daemon/cache/plan_cache.h"
#include "daemon/tuning/duel.h"
#include "daemon/tuning/search.h"

/* It starts zeroed. */
typedef struct {
    Arena arena;
    TunedRecords records; /* for one target */
    Hash key;
    CachedPlan *plan;    /* which it has a use of */
    int64_t *best_times; /* of each launch */
    bool *is_changed;    /* of each launch: whether its rival lacks it */
} Contender;

/* Both borrow what the records point to. A challenger's first record is the one that its move made. */
void contender_start(Contender *contender, TunedRecords records);
void contender_challenge(Contender *challenger, const Contender *holder, const TunedRecord *record);

/* The record that a move leads to. Its lists live in `arena`. */
TunedRecord contender_record_after(Arena *arena, const Contender *holder, const Move *move,
                                   const char *target, uint64_t call);

/* Whenever it has run. The plan is another only if the cache was cleared, and its launches are the same. */
void contender_hold_plan(Contender *contender, PlanCache *cache, CachedPlan *plan);

/* Marks the launches in which two plans differ. False if there are none. */
bool contenders_compare(Contender *holder, Contender *challenger);

Lap contender_note_times(Contender *contender, const int64_t *launch_times);

/* Its plan is of no use to anybody else, so it leaves the cache and the device. */
void contender_clear(Contender *contender, PlanCache *cache);
