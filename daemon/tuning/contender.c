#include "daemon/tuning/contender.h"

#include <string.h>

#include "compiler/tuning/encode.h"
#include "daemon/tuning/format.h"

void contender_start(Contender *contender, TunedRecords records)
{
    contender->records = records;
    contender->key = tuned_hash(records);
}

void contender_challenge(Contender *challenger, const Contender *holder, const TunedRecord *record)
{
    TunedRecords records = {0};
    LIST_PUSH(&challenger->arena, records, *record);
    FOR_EACH (other, holder->records)
        if (!subject_equal(other->subject, record->subject))
            LIST_PUSH(&challenger->arena, records, *other);
    contender_start(challenger, records);
}

TunedRecord contender_record_after(Arena *arena, const Contender *holder, const Move *move,
                                   const char *target, uint64_t call)
{
    const TunedRecord *held = tuned_find(holder->records, move->subject);
    TunedRecord record = {target, move->subject, .speedup = held ? held->speedup : 1};
    LIST_PUSH(arena, record.picks, move->pick);
    LIST_PUSH(arena, record.calls, call);
    if (!held)
        return record;
    FOR_EACH (pick, held->picks)
        if (strcmp(pick->decision, move->pick.decision) != 0 && record.picks.count < MOST_PICKS)
            LIST_PUSH(arena, record.picks, *pick);
    FOR_EACH (other, held->calls)
        if (*other != call && record.calls.count < MOST_CALLS)
            LIST_PUSH(arena, record.calls, *other);
    return record;
}

static const Plan *plan_of(const Contender *contender)
{
    return contender->plan->program->segments.items[0].plan;
}

void contender_hold_plan(Contender *contender, PlanCache *cache, CachedPlan *plan)
{
    CachedPlan *old = contender->plan;
    contender->plan = plan;
    plan->users++;
    if (old) {
        plan_cache_release(cache, old);
        return;
    }
    contender->best_times = NEW_ARRAY(&contender->arena, int64_t, plan_of(contender)->launches.count);
    contender->is_changed = NEW_ARRAY(&contender->arena, bool, plan_of(contender)->launches.count);
}

static Hash kernel_of(const Plan *plan, int launch)
{
    return plan->kernels.items[plan->launches.items[launch].kernel].key;
}

/* Sizes are constants of these plans' kernels, so launches of one kernel do the same work. */
bool contenders_compare(Contender *holder, Contender *challenger)
{
    const Plan *old = plan_of(holder), *new = plan_of(challenger);
    int pairs = 0, first_unpaired = 0;
    memset(holder->is_changed, true, (size_t)old->launches.count);
    for (int launch = 0; launch < new->launches.count; launch++) {
        while (first_unpaired < old->launches.count && !holder->is_changed[first_unpaired])
            first_unpaired++;
        int twin = first_unpaired;
        while (twin < old->launches.count &&
               !(holder->is_changed[twin] && hash_equal(kernel_of(old, twin), kernel_of(new, launch))))
            twin++;
        challenger->is_changed[launch] = twin == old->launches.count;
        if (twin < old->launches.count) {
            holder->is_changed[twin] = false;
            pairs++;
        }
    }
    return pairs < old->launches.count;
}

Lap contender_note_times(Contender *contender, const int64_t *launch_times)
{
    Lap lap = {0};
    for (int launch = 0; launch < plan_of(contender)->launches.count; launch++) {
        int64_t time = launch_times[launch], *best = &contender->best_times[launch];
        *best = *best == 0 || time < *best ? time : *best;
        lap.changed += contender->is_changed[launch] ? time : 0;
        lap.whole += time;
    }
    return lap;
}

void contender_clear(Contender *contender, PlanCache *cache)
{
    if (contender->plan) {
        contender->plan->cleared = true;
        plan_cache_release(cache, contender->plan);
    }
    arena_free(&contender->arena);
    *contender = (Contender){0};
}
