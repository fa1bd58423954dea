#include "daemon/service/specialised.h"

#include "daemon/cache/hot_shapes.h"
#include "daemon/service/batch.h"
#include "daemon/service/driver.h"

static HotShape *shape_of(const Execution *execution)
{
    return hot_shape_of(&execution->daemon->plans, &execution->query);
}

static void change_plan(Run *run, const Execution *execution, const HotShape *shape)
{
    run->plan = shape->plan->id;
    run->load.executable = shape->plan->program->segments.items[0].executable;
    if (!execution->invocation.caller->is_public_function)
        run->private_weights += shape->own_weights;
}

/* Both plans have the same inputs and outputs, so the cargo stays as it is. */
static void try_specialised(Execution *execution, const HotShape *shape, int device)
{
    const Program *program = shape->plan->program;
    const Plan *plan = program->segments.items[0].plan;
    int64_t *sizes = NEW_ARRAY(execution->query.arena, int64_t, program->size_count);
    if (!program_bind(program, execution->query.task.request.call.inputs, sizes))
        return;
    Run changed = execution->run;
    change_plan(&changed, execution, shape);
    changed.memory = driver_run_memory(plan, sizes, changed.target->threads, execution->region_bytes);
    changed.command.sizes = sizes;
    changed.command.size_count = plan->sizes.count;
    changed.command.last = plan->launches.count;
    if (!tenant_has_room(changed.tenant, device, run_memory(&changed)))
        return;
    execution->run = changed;
    execution->specialised = shape->plan;
    shape->plan->users++;
}

Run *specialised_on_turn(void *owner, int device)
{
    Execution *execution = owner;
    if (execution->specialised) /* it has had a turn, and lost it */
        return NULL;
    Run *batch = batch_on_turn(owner, device);
    const HotShape *shape = batch ? NULL : shape_of(execution);
    Residents *residents = &execution->daemon->fleet.stations[device]->residents;
    if (shape && hot_shape_choose(shape) && residents_hold_plan(residents, shape->plan->id)) {
        residents_touch(residents, execution->run.plan); /* or it would seem cold, and be dropped first */
        try_specialised(execution, shape, device);
    }
    return batch;
}

static void wish_for_load(const Execution *execution, HotShape *shape)
{
    Fleet *fleet = &execution->daemon->fleet;
    const Run *ended = &execution->run;
    int device = ended->job.device;
    Run run = {.tenant = ended->tenant,
               .priority = ended->priority,
               .private_weights = ended->private_weights,
               .memory = ended->memory,
               .load = ended->load};
    change_plan(&run, execution, shape);
    if (!residents_hold_plan(&fleet->stations[device]->residents, run.plan) &&
        tenant_has_room(run.tenant, device, run_memory(&run)))
        preload_wish(&shape->preload, fleet, device, ended->plan, &run);
}

static void count_run(const Execution *execution, int64_t time)
{
    HotShape *shape = shape_of(execution);
    if (!shape)
        return;
    const CachedPlan *taken = execution->specialised ? execution->specialised : execution->query.plan;
    hot_shape_note_run(shape, &execution->query, taken, time);
    if (shape->plan && !execution->specialised)
        wish_for_load(execution, shape);
}

static bool is_to_blame(const Execution *execution, Status failure)
{
    StatusCode code = status_code(failure);
    if (!execution->specialised || (code != STATUS_INTERNAL && code != STATUS_RESOURCE_EXHAUSTED))
        return false;
    HotShape *shape = shape_of(execution);
    if (shape && shape->plan == execution->specialised)
        hot_shape_refuse(shape, status_message(failure));
    return true;
}

bool specialised_on_done(Execution *execution, Status failure, const WorkerReply *reply)
{
    if (!failure && execution->run.on_turn && !execution->batching.was_batched)
        count_run(execution, reply->held_time);
    bool runs_again = is_to_blame(execution, failure);
    if (execution->specialised)
        plan_cache_release(&execution->daemon->plans, execution->specialised);
    execution->specialised = NULL;
    return runs_again;
}
