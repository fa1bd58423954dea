#include "daemon/service/lateness.h"

#include <math.h>

#include "common/clock.h"
#include "daemon/service/batch_members.h"

#define REPLY_TIME (10 * MILLISECOND)

int64_t lateness_time_left(const Execution *execution)
{
    int64_t left = execution->call ? rpc_call_time_left(execution->call) : INT64_MAX;
    int64_t timeout = execution->invocation.timeout, taken = clock_now() - execution->arrived_at;
    return timeout && timeout - taken < left ? timeout - taken : left;
}

/* The function's latest run may have been a larger one, and another client's. */
static int64_t likely_time(const Execution *execution)
{
    const FunctionStatistics *statistics = &execution->invocation.function->statistics;
    int device = execution->sites.items[0].device;
    double share = fmin(1, (double)execution->run.memory / fmax(1, (double)statistics->memory[device]));
    return (int64_t)(share * (double)statistics->times[device]);
}

/* A margin is asked only of one that has waited as long, so that a short deadline is not refused outright. */
static int64_t needed_time(const Execution *execution, int64_t waited)
{
    int64_t alone = likely_time(execution);
    int64_t turn = execution->run.on_turn ? members_time_allowed(alone) : alone;
    int64_t safe = turn + turn / 2 + REPLY_TIME, least = alone + alone / 4;
    int64_t wanted = safe < waited ? safe : waited;
    return wanted > least ? wanted : least;
}

static bool has_begun(const Execution *execution)
{
    return execution->run.next_launch || execution->segment || execution->earlier_parts.count;
}

static bool has_rival(const Execution *execution)
{
    const Job *job = &execution->run.job;
    return job->state != JOB_RUNNING || scheduler_peek(&execution->daemon->fleet.scheduler, job->device);
}

Status lateness_check(const Execution *execution)
{
    int64_t left = lateness_time_left(execution);
    if (left == INT64_MAX || !execution->is_counted || has_begun(execution) || !has_rival(execution))
        return OK;
    int64_t waited = clock_now() - execution->arrived_at;
    if (left >= needed_time(execution, waited))
        return OK;
    return status_error(STATUS_DEADLINE_EXCEEDED,
                        "the request waited %.3g s for a busy device, and the %.3g s that are left of its "
                        "deadline or timeout are too few; allow longer, or send fewer at once",
                        (double)waited / SECOND, (double)left / SECOND);
}
