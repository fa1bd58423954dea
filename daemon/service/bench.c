/* Bench: one ordinary run to warm up, and then many that the worker times. Those take short turns in the
 * queue, like any other work. */
#include "common/clock.h"
#include "daemon/service/limits.h"
#include "daemon/service/methods.h"
#include "daemon/service/profile.h"
#include "daemon/service/wire.h"

enum { DEFAULT_RUNS = 400 };

/* Another's turn leaves the caches cold. So each turn of a run as brief as this starts with one that does not
 * count. A longer run would hardly show it. */
#define BRIEF (3 * MILLISECOND)

typedef struct {
    Execution execution; /* first */
    int wanted;

    int device; /* that the times are from */
    uint64_t plan;
    bool warms_up;
    int64_t *times;
    int count;
    Profile profile;

    Compute__V1__BenchResponse response;
} Bench;

static double milliseconds(int64_t nanoseconds)
{
    return (double)nanoseconds / MILLISECOND;
}

static void summarise(int64_t *times, int count, Compute__V1__BenchResponse *response)
{
    response->median_ms = milliseconds(median_time(times, count));
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += times[i];
    response->runs = (uint32_t)count;
    response->min_ms = milliseconds(times[0]);
    response->max_ms = milliseconds(times[count - 1]);
    response->mean_ms = milliseconds(total) / count;
}

static void reply_with_times(Bench *bench)
{
    const Execution *execution = &bench->execution;
    if (execution->profile)
        profile_report(&bench->profile, &execution->daemon->fleet, execution->invocation.placement.view,
                       &bench->response);
    rpc_reply(execution->call, &bench->response.base);
}

static void on_ended(Execution *execution, Status failure);

/* The times are worth having without the limits, whose measurement a quota may forbid. */
static void on_measured(Execution *execution, Status failure)
{
    Bench *bench = (Bench *)execution;
    Status gone = execution_check_awaited(execution);
    if (gone || !failure) {
        status_free(failure);
        on_ended(execution, gone);
        return;
    }
    failure = status_context(failure, "the device's limits could not be measured");
    bench->response.why_no_limits = wire_reason(rpc_call_arena(execution->call), failure);
    status_free(failure);
    reply_with_times(bench);
}

static void on_ended(Execution *execution, Status failure)
{
    Bench *bench = (Bench *)execution;
    if (failure) {
        rpc_fail(execution->call, failure);
        return;
    }
    FOR_EACH_DEVICE (device, bench->profile.devices) {
        if (execution->daemon->fleet.stations[device]->limits.gflops == 0) {
            limits_measure(execution, device, on_measured);
            return;
        }
    }
    reply_with_times(bench);
}

static void finish_timing(Bench *bench)
{
    Execution *execution = &bench->execution;
    bench->response.device = wire_text(execution_device(execution));
    bench->response.launches = (uint32_t)execution_launches(execution);
    summarise(bench->times, bench->count, &bench->response);
    execution_end(execution);
}

static void start_timing(Bench *bench)
{
    const Execution *execution = &bench->execution;
    Arena *arena = rpc_call_arena(execution->call);
    bench->device = execution->run.job.device;
    bench->plan = execution->run.plan;
    bench->count = 0;
    if (!bench->times)
        bench->times = NEW_ARRAY(arena, int64_t, bench->wanted);
    bench->profile = (Profile){.arena = arena};
}

static void record_turn(Bench *bench, const WorkerReply *reply)
{
    int first = bench->warms_up && reply->repeat_times.count > 1;
    for (int i = first; i < reply->repeat_times.count && bench->count < bench->wanted; i++)
        bench->times[bench->count++] = reply->repeat_times.items[i];
    profile_end_turn(&bench->profile);
    bench->warms_up = bench->times[bench->count - 1] < BRIEF;
}

static void on_segment_ran(Execution *execution, const WorkerReply *reply)
{
    Bench *bench = (Bench *)execution;
    if (execution->profile && bench->times)
        profile_add_run(&bench->profile, execution, reply);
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
        finish_timing(bench);
    else
        execution_repeat(execution, left + (bench->warms_up && left < MAX_REPEATS));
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
        .execution = {.daemon = context,
                      .call = call,
                      .on_ran = on_turn_done,
                      .profile = asked->profile,
                      .on_segment_ran = on_segment_ran,
                      .on_ended = on_ended},
        .wanted = asked->runs ? (int)asked->runs : DEFAULT_RUNS,
        .response = COMPUTE__V1__BENCH_RESPONSE__INIT,
    };
    execution_start(&bench->execution, &wrapped);
    return OK;
}
