#include "daemon/service/batch_plan.h"

#include "common/clock.h"
#include "common/log.h"

static int64_t total_rows(const Members *members)
{
    int64_t rows = 0;
    for (int i = 0; i < members->count; i++)
        rows += request_rows(members->items[i], members->batched);
    return rows;
}

/* A function's own limits on the batch's size are the caller's errors, and a smaller batch may keep them. */
static void on_unprepared(Function *function, Status failure)
{
    StatusCode code = status_code(failure);
    log_info("%s is not batched: %s", function->signature.name, status_message(failure));
    if (code == STATUS_UNIMPLEMENTED || code == STATUS_INVALID_ARGUMENT)
        batch_history_refuse(&function->batching, code == STATUS_UNIMPLEMENTED);
}

static PlanQuery query_for(Arena *arena, const Members *members, int64_t rows)
{
    const PlanQuery *alone = &members->items[0]->query;
    PlanQuery query = {.arena = arena,
                       .function = alone->function,
                       .task = alone->task,
                       .client = alone->client,
                       .priority = alone->priority,
                       .on_unprepared = on_unprepared};
    query.task.request.fixes_sizes = false; /* as a tuned shape has it */
    query.task.request.call.batched = members->batched;
    query.task.request.call.inputs = batch_inputs(arena, members, rows);
    return query;
}

static bool fits(const Members *members, int device, const PlanQuery *query, BatchCargo *cargo)
{
    const RegionPool *regions = &members->items[0]->daemon->fleet.regions;
    cargo->plan = query->plan->program->segments.items[0].plan;
    cargo->sizes = query->sizes;
    /* A batch must not take the shared memory for want of which a request would be refused. */
    return batch_cargo_lay_out(query->arena, cargo, members, query->task.request.call.inputs) &&
           cargo->bytes <= regions->limit / 2 - regions->taken_bytes &&
           members_have_room(members, device, cargo->memory);
}

bool batch_find_plan(Arena *arena, Members *members, int device, PlanQuery *query, BatchCargo *cargo)
{
    const Execution *leader = members->items[0];
    PlanCache *plans = &leader->daemon->plans;
    for (bool has_missed = false; members->count > 1; members->count = (members->count + 1) / 2) {
        *cargo = (BatchCargo){.rows = total_rows(members)};
        *query = query_for(arena, members, cargo->rows);
        if (plan_cache_find(plans, query)) {
            if (fits(members, device, query, cargo))
                return true;
            plan_cache_release(plans, query->plan);
        } else if (!has_missed) {
            has_missed = true;
            if (batch_history_miss(&query->function->batching, leader->batching.kind, cargo->rows,
                                   clock_now()))
                plan_cache_prepare(plans, query);
        }
    }
    return false;
}
