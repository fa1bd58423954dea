#include "daemon/fleet/resident.h"

#include <string.h>

ResidentPlan resident_for(const Run *run)
{
    return (ResidentPlan){run->plan, run->load.function, run->private_weights ? run->tenant : NULL,
                          .weights = run->private_weights};
}

static ResidentPlan *find(const Residents *residents, uint64_t id)
{
    for (int i = residents->plans.count - 1; i >= 0; i--)
        if (residents->plans.items[i].id == id)
            return &residents->plans.items[i];
    return NULL;
}

/* The others keep their order. */
static ResidentPlan take(Residents *residents, ResidentPlan *plan)
{
    ResidentPlan taken = *plan;
    memmove(plan, plan + 1,
            (size_t)(residents->plans.items + --residents->plans.count - plan) * sizeof *plan);
    return taken;
}

bool residents_hold_plan(const Residents *residents, uint64_t plan)
{
    const ResidentPlan *found = find(residents, plan);
    return found && !found->is_unfinished;
}

bool residents_hold_part_of(const Residents *residents, uint64_t plan)
{
    return find(residents, plan);
}

bool residents_hold_function(const Residents *residents, Hash function)
{
    FOR_EACH (plan, residents->plans)
        if (hash_equal(plan->function, function))
            return true;
    return false;
}

void residents_add(Residents *residents, ResidentPlan plan)
{
    ResidentPlan *earlier = find(residents, plan.id);
    if (earlier)
        take(residents, earlier);
    LIST_PUSH(residents->arena, residents->plans, plan);
}

void residents_touch(Residents *residents, uint64_t plan)
{
    ResidentPlan *found = find(residents, plan);
    if (found)
        LIST_PUSH(residents->arena, residents->plans, take(residents, found));
}

void residents_drop(Residents *residents, uint64_t plan)
{
    ResidentPlan *found = find(residents, plan);
    if (!found)
        return;
    take(residents, found);
    LIST_PUSH(residents->arena, residents->to_drop, plan);
}

void residents_drop_cold(Residents *residents, uint64_t spared)
{
    residents_touch(residents, spared);
    int others = residents->plans.count - residents_hold_part_of(residents, spared);
    for (int left = (others + 1) / 2; left > 0; left--)
        residents_drop(residents, residents->plans.items[0].id);
}

static bool counts_against(const ResidentPlan *plan, const Tenant *tenant, const Hash *except)
{
    return plan->owner == tenant && !(except && hash_equal(plan->function, *except));
}

int64_t residents_private_weights(const Residents *residents, const Tenant *tenant, const Hash *except)
{
    int64_t total = 0;
    FOR_EACH (plan, residents->plans) {
        int64_t counted = counts_against(plan, tenant, except) ? 0 : plan->weights;
        for (const ResidentPlan *earlier = residents->plans.items; earlier < plan && counted < plan->weights;
             earlier++)
            if (earlier->owner == tenant && earlier->weights > counted &&
                hash_equal(earlier->function, plan->function))
                counted = earlier->weights;
        total += plan->weights > counted ? plan->weights - counted : 0;
    }
    return total;
}

void residents_fit_tenant(Residents *residents, const Tenant *tenant, const Hash *except, int64_t room)
{
    for (int i = 0; i < residents->plans.count;) {
        if (!counts_against(&residents->plans.items[i], tenant, except))
            i++;
        else if (residents_private_weights(residents, tenant, except) > room)
            residents_drop(residents, residents->plans.items[i].id);
        else
            return;
    }
}
