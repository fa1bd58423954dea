#include "daemon/service/outcome.h"

#include "common/clock.h"

static void tally(Tally *total, int64_t nanoseconds)
{
    total->count++;
    total->nanoseconds += (uint64_t)nanoseconds;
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
        tally(&statistics->queue, execution->run.sent_at - execution->arrived_at - execution->input_time);
        tally(&statistics->input, execution->input_time);
        tally(&statistics->infer, execution->held_time);
        tally(&statistics->output, now - ended_at);
    }
}
