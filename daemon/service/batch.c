#include "daemon/service/batch.h"

#include "common/clock.h"
#include "daemon/owned.h"
#include "daemon/service/batch_plan.h"
#include "daemon/service/outcome.h"

typedef struct {
    Execution *execution; /* NULL once it has left */
    Tenant *tenant;       /* which pays for its rows even so */
    int64_t first_row, rows;
} Member;

/* It borrows nothing from its members, since any of them may leave. */
typedef struct Batch {
    Arena arena;
    Daemon *daemon;
    Function *function;
    uint64_t kind;
    CachedPlan *plan;
    Target target;
    BatchCargo cargo;
    LIST(Member) members;
    int waiting;       /* the members that have not left */
    bool is_abandoned; /* by the last of them too */
    Run run;
    int64_t input_time;
} Batch;

static RequestKind *kind_of(const Batch *batch)
{
    return batch_history_kind(&batch->function->batching, batch->kind);
}

/* ---- Ending ---- */

static Execution *dismiss(Batch *batch, Member *member)
{
    Execution *execution = member->execution;
    member->execution = NULL;
    batch->waiting--;
    execution->batching.batch = NULL;
    execution->invocation.caller->run = &execution->run;
    execution->run.job.device = batch->run.job.device;
    return execution;
}

/* The scheduler has charged the leader's client for all of it. */
static void divide_charge(const Batch *batch)
{
    const Run *run = &batch->run;
    Scheduler *scheduler = &batch->daemon->fleet.scheduler;
    bool was_whole = run->sent_at && !run->next_launch;
    int64_t row_time = (was_whole ? clock_now() - run->sent_at : run->held_time) / batch->cargo.rows;
    FOR_EACH (member, batch->members) {
        if (member->tenant == run->tenant)
            continue;
        int64_t part = row_time * member->rows;
        scheduler_charge(scheduler, &member->tenant->share, run->priority, run->job.device, part);
        scheduler_charge(scheduler, &run->tenant->share, run->priority, run->job.device, -part);
    }
}

static void answer_members(Batch *batch, const WorkerReply *reply)
{
    int64_t started_at = clock_now();
    int answered = batch->waiting;
    FOR_EACH (member, batch->members) {
        if (!member->execution)
            continue;
        Execution *execution = dismiss(batch, member);
        batch_cargo_split(&batch->cargo, execution, member->first_row);
        execution->batching.was_batched = true;
        execution->run.sent_at = batch->run.sent_at;
        execution->run.done(execution->run.owner, OK, reply);
    }
    FunctionStatistics *statistics = &batch->function->statistics;
    outcome_count_execution(statistics, answered, batch->input_time, reply->held_time,
                            clock_now() - started_at);
    statistics->times[batch->run.job.device] = reply->held_time / batch->members.count;
    statistics->memory[batch->run.job.device] = batch->run.memory / batch->members.count;
    request_kind_note_batch(kind_of(batch), reply->held_time, batch->cargo.rows, clock_now());
}

/* Nothing tells which member is at fault, so each finds out for itself. */
static void run_members_alone(Batch *batch)
{
    FOR_EACH (member, batch->members) {
        if (!member->execution)
            continue;
        Run *run = &dismiss(batch, member)->run;
        run->on_turn = NULL;
        run->lost_a_worker = batch->run.lost_a_worker;
        Status refusal = fleet_submit(&batch->daemon->fleet, run, run->job.allowed);
        if (refusal)
            run->done(run->owner, refusal, NULL);
    }
}

/* Consumes the failure. */
static void settle_failure(Batch *batch, Status failure)
{
    if (batch->is_abandoned) {
        Member *last = batch->members.items;
        while (!last->execution)
            last++;
        Run *run = &dismiss(batch, last)->run;
        run->done(run->owner, failure, NULL);
        return;
    }
    if (status_code(failure) != STATUS_INVALID_ARGUMENT)
        request_kind_shrink(kind_of(batch), batch->cargo.rows, clock_now());
    status_free(failure);
    run_members_alone(batch);
}

static void on_batch_done(void *owner, Status failure, const WorkerReply *reply)
{
    Batch *batch = owner;
    divide_charge(batch);
    if (failure)
        settle_failure(batch, failure);
    else
        answer_members(batch, reply);
    fleet_give_back(&batch->daemon->fleet, batch->cargo.region);
    plan_cache_release(&batch->daemon->plans, batch->plan);
    function_release(batch->function);
    owned_free(batch);
}

/* The last member stays until the worker has stopped, so that no run outlasts every call. */
void batch_leave(Execution *execution, Status reason)
{
    Batch *batch = execution->batching.batch;
    if (batch->waiting == 1 && batch->run.job.state != JOB_IDLE) {
        batch->is_abandoned = true;
        fleet_cancel(&batch->daemon->fleet, &batch->run, reason);
        return;
    }
    FOR_EACH (member, batch->members)
        if (member->execution == execution)
            dismiss(batch, member);
    execution->run.done(execution->run.owner, reason, NULL);
}

/* ---- Forming ---- */

static void describe_run(Batch *batch, const Execution *leader, int64_t row_time)
{
    const BatchCargo *cargo = &batch->cargo;
    const Plan *plan = cargo->plan;
    batch->target = *leader->run.target;
    batch->run = (Run){
        .tenant = leader->run.tenant,
        .view = &leader->invocation.caller->client->devices,
        .priority = leader->run.priority,
        .expected_time = row_time * cargo->rows,
        .memory = cargo->memory,
        .private_weights = leader->run.private_weights,
        .plan = batch->plan->id,
        .target = &batch->target,
        .load = {batch->plan->program->segments.items[0].executable, batch->function->hash,
                 batch->function->snapshot->memfd},
        .command = {.sizes = cargo->sizes,
                    .size_count = plan->sizes.count,
                    .region = cargo->region,
                    .offsets = cargo->offsets,
                    .offset_count = plan->inputs.count + plan->outputs.count,
                    .last = plan->launches.count},
        .is_batch = true,
        .done = on_batch_done,
        .owner = batch,
    };
}

/* The station withdraws the leader itself. */
static void enlist(Batch *batch, const Members *members)
{
    int64_t first_row = 0;
    for (int i = 0; i < members->count; i++) {
        Execution *execution = members->items[i];
        int64_t rows = request_rows(execution, members->batched);
        if (i > 0)
            fleet_withdraw(&batch->daemon->fleet, &execution->run);
        execution->batching.batch = batch;
        execution->invocation.caller->run = &batch->run;
        LIST_PUSH(&batch->arena, batch->members, (Member){execution, execution->run.tenant, first_row, rows});
        first_row += rows;
        batch->input_time += execution->input_time;
    }
    batch->waiting = members->count;
}

static bool find_plan_and_region(Batch *batch, Members *members, int device)
{
    PlanQuery query;
    if (!batch_find_plan(&batch->arena, members, device, &query, &batch->cargo))
        return false;
    batch->plan = query.plan;
    Status failure = region_take(&batch->daemon->fleet.regions, batch->cargo.bytes, &batch->cargo.region);
    if (!failure)
        return true;
    status_free(failure);
    plan_cache_release(&batch->daemon->plans, batch->plan);
    return false;
}

static Run *form_batch(Members *members, int device, int64_t row_time)
{
    const Execution *leader = members->items[0];
    int64_t started_at = clock_now();
    Batch *batch = NEW_OWNED(Batch);
    batch->daemon = leader->daemon;
    if (!find_plan_and_region(batch, members, device)) {
        owned_free(batch);
        return NULL;
    }
    batch->function = function_retain(leader->invocation.function);
    batch->kind = leader->batching.kind;
    batch_cargo_join(&batch->cargo, members);
    describe_run(batch, leader, row_time);
    enlist(batch, members);
    batch->input_time += clock_now() - started_at;
    return &batch->run;
}

/* Requests of a kind share a plan, and all their sizes but the number of rows. */
static uint64_t kind_key(const Execution *execution, InputSet batched)
{
    const uint64_t stir = 0x9e3779b97f4a7c15U;
    uint64_t key = execution->run.plan * stir;
    for (int i = 0; i < execution->invocation.call.input_count; i++) {
        const Tensor *input = &execution->invocation.inputs[i];
        for (int axis = input_set_has(batched, i); axis < input->rank; axis++)
            key = (key ^ (uint64_t)input->shape[axis]) * stir;
    }
    return key | 1;
}

/* The first request of a kind runs alone, to be timed. */
Run *batch_on_turn(void *owner, int device)
{
    Execution *leader = owner;
    if (leader->daemon->fleet.scheduler.devices[device].queued == 0 || !request_may_batch(leader))
        return NULL;
    Function *function = leader->invocation.function;
    InputSet batched =
        signature_guess_batched(&function->signature, function->kind, leader->invocation.inputs);
    if (!batched)
        return NULL;
    leader->batching.kind = kind_key(leader, batched);
    leader->batching.rows = request_rows(leader, batched);
    const RequestKind *kind = batch_history_kind(&function->batching, leader->batching.kind);
    if (!kind->row_time)
        return NULL;
    Members members = {batched, 1, {leader}};
    members_choose(&members, device, kind);
    return members.count > 1 ? form_batch(&members, device, kind->row_time) : NULL;
}
