#include "daemon/training/training.h"

#include "daemon/training/holdings.h"
#include "daemon/training/plans.h"

/* ---- Ending ---- */

void training_give_back(const Training *training, Region **region)
{
    if (*region)
        fleet_give_back(&training->daemon->fleet, *region);
    *region = NULL;
}

static void end(Training *training)
{
    FOR_EACH (replica, training->replicas) {
        plans_release(replica);
        holdings_release(replica);
    }
    training_give_back(training, &training->image);
    training_give_back(training, &training->board);
    training_give_back(training, &training->new_board);
    training_give_back(training, &training->file.region);
    arena_free(&training->scratch);
    arena_free(&training->learned_arena);
    shared_memory_close(&training->snapshot);
    function_release(training->function);
    if (training->failure)
        rpc_fail(training->call, training->failure);
    else
        rpc_finish(training->call);
}

/* A job on another thread is left to finish. */
static void stop_errands(Training *training)
{
    if (training->compilation) {
        compile_pool_cancel(training->compilation);
        training->compilation = NULL;
        training->errands--;
    }
    FOR_EACH (replica, training->replicas) {
        training->errands -= plans_withdraw(replica);
        if (replica->run.job.state != JOB_IDLE)
            fleet_cancel(&training->daemon->fleet, &replica->run, rpc_cancelled());
    }
}

/* ---- Phases ---- */

static void note_outcome(Training *training, Status failure)
{
    if (!failure || training->failure) {
        status_free(failure);
        return;
    }
    training->failure = failure;
    stop_errands(training);
}

void training_expect(Training *training)
{
    training->errands++;
}

/* The one that has come back is counted until the phases that follow it have run, so none runs inside
 * another. */
void training_arrive(void *owner, Status failure)
{
    Training *training = owner;
    note_outcome(training, failure);
    while (training->errands == 1 && training->next && !training->failure) {
        Phase *phase = training->next;
        training->next = NULL;
        note_outcome(training, phase(training));
    }
    if (--training->errands == 0 && (training->failure || training->is_finished))
        end(training);
}

void training_enter(Training *training, Phase *phase)
{
    training->next = phase;
    training_expect(training);
    training_arrive(training, OK);
}

Status training_then(Training *training, Phase *next)
{
    training->next = next;
    return OK;
}

/* ---- Other threads ---- */

static void do_job(uv_work_t *work)
{
    Training *training = work->data;
    training->offload.outcome = training->offload.job(training);
}

static void on_job_done(uv_work_t *work, int unused)
{
    (void)unused;
    Training *training = work->data;
    training_arrive(training, training->offload.outcome);
}

Status training_offload(Training *training, Phase *job, Phase *next)
{
    training->offload.work.data = training;
    training->offload.job = job;
    training_expect(training);
    uv_queue_work(&training->daemon->loop, &training->offload.work, do_job, on_job_done);
    return training_then(training, next);
}

/* ---- Runs ---- */

/* A worker refuses so a run whose kept buffers it lacks. The same code stands for a function that is set
 * aside. */
static Status explain_loss(const Replica *replica, Status failure)
{
    const Training *training = replica->training;
    if (status_code(failure) != STATUS_FAILED_PRECONDITION)
        return failure;
    status_free(failure);
    TRY(tenant_check_function(replica->run.tenant, training->function->hash));
    return status_error(STATUS_UNAVAILABLE,
                        "the training's state was lost with the worker of %s; resume from a checkpoint",
                        view_name(&training->caller->view, replica->station->index));
}

static void on_run_done(void *owner, Status failure, const WorkerReply *reply)
{
    Replica *replica = owner;
    if (reply && replica->run.plan)
        replica->plans[replica->training->step.kind].run_time = reply->held_time;
    training_arrive(replica->training, explain_loss(replica, failure));
}

static Status check_awaited(void *owner)
{
    const Replica *replica = owner;
    return rpc_call_check_awaited(replica->training->call);
}

Status training_submit(Replica *replica)
{
    Training *training = replica->training;
    replica->run.check_awaited = check_awaited;
    replica->run.done = on_run_done;
    replica->run.owner = replica;
    training_expect(training);
    Status refusal =
        fleet_submit(&training->daemon->fleet, &replica->run, ONE_DEVICE(replica->station->index));
    training->errands -= refusal != OK;
    return refusal;
}
