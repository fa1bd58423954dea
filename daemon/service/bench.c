/* Bench: one ordinary run to warm up, and then many that the worker times. Those take short turns in the
 * queue, like any other work. */
#include <stdlib.h>

#include "common/clock.h"
#include "daemon/service/execution.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "proto/compute.pb-c.h"

enum { DEFAULT_RUNS = 400, PROFILED_TURNS = 63 };

/* Another's turn leaves the caches cold. So each turn of a run as brief as this starts with one that does not
 * count. A longer run would hardly show it. */
#define BRIEF (3 * MILLISECOND)

typedef struct {
    Execution execution; /* first */
    int wanted;
    bool profile;

    int device; /* that the times are from */
    uint64_t plan;
    bool warms_up;
    int64_t *times;
    int count, turns;
    int64_t *launch_times; /* for each launch, its medians in the latest PROFILED_TURNS */
} Bench;

static int compare_times(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static double milliseconds(int64_t nanoseconds)
{
    return (double)nanoseconds / MILLISECOND;
}

static int64_t sort_for_median(int64_t *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

static void summarise(int64_t *times, int count, Compute__V1__BenchResponse *response)
{
    response->median_ms = milliseconds(sort_for_median(times, count));
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += times[i];
    response->runs = (uint32_t)count;
    response->min_ms = milliseconds(times[0]);
    response->max_ms = milliseconds(times[count - 1]);
    response->mean_ms = milliseconds(total) / count;
}

static int64_t *times_of_launch(const Bench *bench, int64_t launch)
{
    return &bench->launch_times[launch * PROFILED_TURNS];
}

static void reply_with_times(Bench *bench)
{
    Execution *execution = &bench->execution;
    Arena *arena = rpc_call_arena(execution->call);
    const Plan *plan = execution_plan(execution);
    Compute__V1__BenchResponse response = COMPUTE__V1__BENCH_RESPONSE__INIT;
    response.device = wire_text(execution_device(execution));
    response.launches = (uint32_t)execution_launches(execution);
    summarise(bench->times, bench->count, &response);
    int profiled = bench->profile ? plan->launches.count : 0;
    int turns = bench->turns < PROFILED_TURNS ? bench->turns : PROFILED_TURNS;
    WIRE_REPEAT(arena, &response, profile, &compute__v1__bench_response__launch__descriptor, profiled);
    for (int i = 0; i < profiled; i++) {
        response.profile[i]->stage = utf8_for_reply(arena, plan->launches.items[i].stage);
        response.profile[i]->median_ms = milliseconds(sort_for_median(times_of_launch(bench, i), turns));
    }
    execution_reply(execution, &response.base);
}

static void start_timing(Bench *bench)
{
    const Execution *execution = &bench->execution;
    Arena *arena = rpc_call_arena(execution->call);
    bench->device = execution->run.job.device;
    bench->plan = execution->run.plan;
    bench->count = bench->turns = 0;
    if (!bench->times)
        bench->times = NEW_ARRAY(arena, int64_t, bench->wanted);
    if (bench->profile)
        bench->launch_times =
            NEW_ARRAY(arena, int64_t, (int64_t)execution_plan(execution)->launches.count * PROFILED_TURNS);
}

static void record_turn(Bench *bench, const WorkerReply *reply)
{
    int first = bench->warms_up && reply->repeat_times.count > 1;
    for (int i = first; i < reply->repeat_times.count && bench->count < bench->wanted; i++)
        bench->times[bench->count++] = reply->repeat_times.items[i];
    for (int i = 0; i < reply->launch_times.count; i++)
        times_of_launch(bench, i)[bench->turns % PROFILED_TURNS] = reply->launch_times.items[i];
    bench->turns++;
    bench->warms_up = bench->times[bench->count - 1] < BRIEF;
}

/* If its device was drained, it has moved to another, and starts again there. */
static void on_turn_done(Execution *execution, const WorkerReply *reply)
{
    Bench *bench = (Bench *)execution;
    if (execution->run.plan != bench->plan || execution->run.job.device != bench->device)
        start_timing(bench);
    else
        record_turn(bench, reply);

    int left = bench->wanted - bench->count;
    if (left == 0)
        reply_with_times(bench);
    else
        execution_repeat(execution, left + (bench->warms_up && left < MAX_REPEATS), bench->profile);
}

Status handle_bench(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__BenchRequest *asked = request->fields;
    if (asked->runs > MAX_REPEATS)
        return status_error(STATUS_INVALID_ARGUMENT, "expected at most %d runs, got %u", MAX_REPEATS,
                            asked->runs);
    RpcMessage wrapped;
    TRY(invocation_unwrap(call, request, &wrapped));
    Bench *bench = NEW(rpc_call_arena(call), Bench);
    *bench = (Bench){
        .execution = {.daemon = context, .call = call, .on_ran = on_turn_done},
        .wanted = asked->runs ? (int)asked->runs : DEFAULT_RUNS,
        .profile = asked->profile,
    };
    execution_start(&bench->execution, &wrapped);
    return OK;
}
