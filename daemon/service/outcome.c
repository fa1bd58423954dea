#include "daemon/service/outcome.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"

enum { MOST_STEPS_COUNTED = 1024 };

static void tally(Tally *total, int64_t nanoseconds)
{
    total->count++;
    total->nanoseconds += (uint64_t)nanoseconds;
}

void outcome_count_execution(FunctionStatistics *statistics, int requests, int64_t input_time,
                             int64_t held_time, int64_t output_time)
{
    tally(&statistics->executions[requests].input, input_time);
    tally(&statistics->executions[requests].infer, held_time);
    tally(&statistics->executions[requests].output, output_time);
}

static void count_lone_run(const Execution *execution, int64_t output_time)
{
    Function *function = execution->invocation.function;
    outcome_count_execution(&function->statistics, 1, execution->input_time, execution->held_time,
                            output_time);
    if (execution->batching.kind)
        request_kind_note_lone_run(batch_history_kind(&function->batching, execution->batching.kind),
                                   execution->held_time, execution->batching.rows);
}

static Function *find_step(Registry *registry, const Inference__ModelEnsembling__Step *step)
{
    char version[24] = "";
    if (step->model_version > 0)
        snprintf(version, sizeof version, "%" PRId64, step->model_version);
    const Listing *listing = NULL;
    status_free(registry_find(registry, NOBODY, step->model_name, version, &listing));
    return listing ? listing->function : NULL;
}

/* Fused steps have no times of their own, but perf_analyzer gives up on an ensemble unless their counts rise.
 * The names may have been given to other models since it loaded, so `steps_left` is what ends a cycle. */
static void count_in_steps(const Execution *execution, const Function *function, int *steps_left)
{
    if (!model_is_ensemble(function->model))
        return;
    const Inference__ModelEnsembling *ensemble = function->model->config->ensemble_scheduling;
    for (size_t i = 0; i < ensemble->n_step && (*steps_left)-- > 0; i++) {
        Function *step = find_step(&execution->daemon->registry, ensemble->step[i]);
        if (!step)
            continue;
        step->statistics.last_inference = function->statistics.last_inference;
        step->statistics.rows += (uint64_t)execution->invocation.rows;
        tally(&step->statistics.success, 0);
        tally(&step->statistics.queue, 0);
        count_in_steps(execution, step, steps_left);
    }
}

static FailureReason classify(const Execution *execution, StatusCode code)
{
    if (code == STATUS_CANCELLED)
        return FAILED_CANCELLED;
    if (execution->run.sent_at)
        return FAILED_BACKEND;
    return code == STATUS_DEADLINE_EXCEEDED ? FAILED_REJECTED : FAILED_OTHER;
}

void outcome_count(const Execution *execution, Client *client, StatusCode code, int64_t ended_at)
{
    bool succeeded = code == STATUS_OK;
    Daemon *daemon = execution->daemon;
    ++*(succeeded ? &daemon->requests_succeeded : &daemon->requests_failed);
    if (!execution->invocation.function)
        return;
    FunctionStatistics *statistics = &execution->invocation.function->statistics;
    int64_t now = clock_now();
    statistics->last_inference = clock_calendar();
    tally(succeeded ? &statistics->success : &statistics->fail, now - execution->arrived_at);
    if (succeeded) {
        statistics->rows += (uint64_t)execution->invocation.rows;
        int64_t wait = execution->run.sent_at - execution->arrived_at - execution->input_time -
                       execution->run.earlier_time;
        tally(&statistics->queue, wait);
        histogram_add(&statistics->waits, wait);
        histogram_add(&statistics->durations, now - execution->arrived_at);
        histogram_add(&client->durations, now - execution->arrived_at);
        histogram_add(&daemon->run_durations[execution->run.job.device], execution->held_time);
        tally(&statistics->input, execution->input_time);
        tally(&statistics->infer, execution->held_time);
        tally(&statistics->output, now - ended_at);
        count_in_steps(execution, execution->invocation.function, &(int){MOST_STEPS_COUNTED});
    } else {
        statistics->failures[classify(execution, code)]++;
    }
    if (succeeded && !execution->batching.was_batched)
        count_lone_run(execution, now - ended_at);
}
