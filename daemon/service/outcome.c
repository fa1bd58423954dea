#include "daemon/service/outcome.h"

#include "common/clock.h"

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

void outcome_count(const Execution *execution, bool succeeded, int64_t ended_at)
{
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
        tally(&statistics->queue, execution->run.sent_at - execution->arrived_at - execution->input_time -
                                      execution->run.earlier_time);
        tally(&statistics->input, execution->input_time);
        tally(&statistics->infer, execution->held_time);
        tally(&statistics->output, now - ended_at);
    }
    if (succeeded && !execution->batching.was_batched)
        count_lone_run(execution, now - ended_at);
}
