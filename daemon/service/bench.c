/* Bench: one ordinary run to warm up, and then many that the worker times. */
#include <stdlib.h>

#include "common/clock.h"
#include "daemon/service/execution.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "proto/compute.pb-c.h"

enum { DEFAULT_RUNS = 400 };

static int compare_times(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static double milliseconds(int64_t nanoseconds)
{
    return (double)nanoseconds / MILLISECOND;
}

static void summarise(int64_t *times, int count, Compute__V1__BenchResponse *response)
{
    qsort(times, (size_t)count, sizeof *times, compare_times);
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += times[i];
    response->runs = (uint32_t)count;
    response->median_ms = milliseconds(times[(count - 1) / 2] + times[count / 2]) / 2;
    response->min_ms = milliseconds(times[0]);
    response->max_ms = milliseconds(times[count - 1]);
    response->mean_ms = milliseconds(total) / count;
}

static void reply_with_times(Execution *execution, const WorkerReply *reply)
{
    Arena *arena = rpc_call_arena(execution->call);
    const Plan *plan = execution_plan(execution);
    Compute__V1__BenchResponse response = COMPUTE__V1__BENCH_RESPONSE__INIT;
    response.device = wire_text(execution_device(execution));
    response.launches = (uint32_t)plan->launches.count;
    summarise(reply->repeat_times.items, reply->repeat_times.count, &response);
    WIRE_REPEAT(arena, &response, profile, &compute__v1__bench_response__launch__descriptor,
                reply->launch_times.count);
    for (int i = 0; i < reply->launch_times.count; i++) {
        response.profile[i]->stage = utf8_for_reply(arena, plan->launches.items[i].stage);
        response.profile[i]->median_ms = milliseconds(reply->launch_times.items[i]);
    }
    execution_reply(execution, &response.base);
}

static void start_timed_runs(Execution *execution, const WorkerReply *reply)
{
    (void)reply;
    const Compute__V1__BenchRequest *bench = execution->owner;
    execution->on_ran = reply_with_times;
    execution_repeat(execution, bench->runs ? (int)bench->runs : DEFAULT_RUNS, bench->profile);
}

Status handle_bench(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__BenchRequest *bench = request->fields;
    if (bench->runs > MAX_REPEATS)
        return status_error(STATUS_INVALID_ARGUMENT, "expected at most %d runs, got %u", MAX_REPEATS,
                            bench->runs);
    RpcMessage wrapped;
    TRY(invocation_unwrap(call, request, &wrapped));
    Execution *execution = NEW(rpc_call_arena(call), Execution);
    *execution = (Execution){.daemon = context, .call = call, .on_ran = start_timed_runs, .owner = bench};
    execution_start(execution, &wrapped);
    return OK;
}
