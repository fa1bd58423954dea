/* The op goes the way of any other, so it needs nothing of a back end, and waits its turn in the queue. Its
 * two kernels start small, and grow until they are long enough to time: a device may be a simulator. */
#include "daemon/service/limits.h"

#include <math.h>
#include <string.h>

#include "common/clock.h"
#include "daemon/functions/built_in.h"

/* `products` is register tiles whose operands are at hand. `sums` reads four streams, which keeps more loads
 * in flight than one does. The empty inputs only carry the sizes. */
static const char OP_FORMAT[] =
    "op limits(seed: f32[1], tiles: f32[n, 0], rows: f32[m, 0]) -> (corner: f32[], sums: f32[m]) {\n"
    "  left[k < %1$d, r < %2$d] = seed[0] + f32(k + r)\n"
    "  right[t < n, c < %3$d] = seed[0] + f32(t + c)\n"
    "  products[t < n, r < %2$d, c < %3$d] = sum[k < %1$d](left[k, r] * right[t, c])\n"
    "  corner[] = products[0, 0, 0] + 1\n"
    "  data[s < 4, i < m, j < %4$d] = seed[0] + 1\n"
    "  sums[i] = sum[k < %4$d](data[0, i, k] + data[1, i, k] + data[2, i, k] + data[3, i, k])\n"
    "}\n"
    "schedule limits.products on cpu { reorder t, k, r, c; parallel t; unroll r; vectorize c }\n"
    "schedule limits.products on gpu {\n"
    "  split t by 64 into group, member; reorder group, member, k, r, c\n"
    "  bind group to block.x; bind member to thread.x; unroll r; unroll c\n"
    "}\n";

enum {
    DEPTH = 2048,
    STREAM_LENGTH = 2048,
    ROW_BYTES = 4 * STREAM_LENGTH * 4,
    GPU_ROWS = 4,
    GPU_COLUMNS = 16
};
enum { FIRST_TILES = 32, FIRST_ROWS = 8, MOST_TILES = 1 << 19, MOST_BYTES = 256 << 20, MOST_GROWTH = 32 };
enum { RUNS_TO_GROW = 2, RUNS_TO_MEASURE = 6 };

/* A cache would be read in less time than that, however large. */
#define ARITHMETIC_TIME (2 * MILLISECOND)
#define MEMORY_TIME (20 * MILLISECOND)

typedef struct {
    const char *stage;
    int64_t size, most, wanted_time;
    int64_t best_time; /* at this size */
} Gauge;

typedef struct {
    Execution execution; /* first */
    Execution *ended;
    void (*done)(Execution *ended, Status failure);
    int device;
    LoadedFile file;
    int tile_points;
    Gauge arithmetic, memory;
    int runs; /* at these sizes */
    bool has_grown;
} Probe;

static void start_execution(Probe *probe);

/* A GPU may share a sum between two launches, whose names begin alike. */
static void read_gauge(Gauge *gauge, const Plan *plan, const WorkerReply *reply)
{
    int64_t time = 0;
    for (int i = 0; i < plan->launches.count && i < reply->launch_times.count; i++)
        if (strncmp(plan->launches.items[i].stage, gauge->stage, strlen(gauge->stage)) == 0)
            time += reply->launch_times.items[i];
    if (time < gauge->best_time)
        gauge->best_time = time > 0 ? time : 1;
}

static bool grow(Gauge *gauge)
{
    if (gauge->best_time >= gauge->wanted_time || gauge->size >= gauge->most)
        return false;
    double factor = fmin(ceil(1.5 * (double)gauge->wanted_time / (double)gauge->best_time), MOST_GROWTH);
    gauge->size = (int64_t)fmin((double)gauge->size * factor, (double)gauge->most);
    gauge->best_time = INT64_MAX;
    return true;
}

static void on_ran(Execution *execution, const WorkerReply *reply)
{
    Probe *probe = (Probe *)execution;
    read_gauge(&probe->arithmetic, execution_plan(execution), reply);
    read_gauge(&probe->memory, execution_plan(execution), reply);
    if (++probe->runs >= RUNS_TO_GROW) {
        bool has_more_tiles = grow(&probe->arithmetic), has_more_rows = grow(&probe->memory);
        probe->has_grown = has_more_tiles || has_more_rows;
    }
    if (probe->has_grown || probe->runs == RUNS_TO_MEASURE)
        execution_end(execution);
    else
        execution_repeat(execution, 0);
}

static DeviceLimits measured_limits(const Probe *probe)
{
    double operations = 2.0 * DEPTH * probe->tile_points * (double)probe->arithmetic.size;
    return (DeviceLimits){operations / (double)probe->arithmetic.best_time,
                          (double)(probe->memory.size * ROW_BYTES) / (double)probe->memory.best_time};
}

/* Its plan goes with the function, and the worker's large workspace with that. */
static void finish(Probe *probe, Status failure)
{
    Daemon *daemon = probe->ended->daemon;
    if (!failure)
        daemon->fleet.stations[probe->device]->limits = measured_limits(probe);
    FOR_EACH (function, probe->file.functions)
        (*function)->retired = true;
    plan_cache_sweep(&daemon->plans);
    loaded_file_release(&probe->file);
    probe->done(probe->ended, failure);
}

static void on_ended(Execution *execution, Status failure)
{
    Probe *probe = (Probe *)execution;
    if (!failure && probe->has_grown)
        start_execution(probe);
    else
        finish(probe, failure);
}

static Invocation make_invocation(Arena *arena, const Probe *probe)
{
    const Invocation *served = &probe->ended->invocation;
    float *seed = NEW(arena, float);
    const Tensor inputs[] = {{"seed", DTYPE_F32, 1, {1}, seed},
                             {"tiles", DTYPE_F32, 2, {probe->arithmetic.size, 0}, seed},
                             {"rows", DTYPE_F32, 2, {probe->memory.size, 0}, seed}};
    Invocation invocation = {
        .caller = served->caller,
        .function = probe->file.functions.items[0],
        .inputs = arena_copy(arena, inputs, sizeof inputs),
        .placement = {.view = served->placement.view,
                      .name = view_name(served->placement.view, probe->device),
                      .priority = served->placement.priority},
        .automatic_schedule = true,
        .timeout = served->timeout,
    };
    invocation.call = function_call(arena, invocation.function);
    invocation.call.inputs = invocation.inputs;
    invocation.call.input_count = COUNT_OF(inputs);
    return invocation;
}

static void start_execution(Probe *probe)
{
    const Execution *ended = probe->ended;
    probe->runs = 0;
    probe->has_grown = false;
    probe->execution = (Execution){.daemon = ended->daemon,
                                   .call = ended->call,
                                   .on_ran = on_ran,
                                   .on_ended = on_ended,
                                   .profile = true,
                                   .invocation = make_invocation(rpc_call_arena(ended->call), probe),
                                   .arrived_at = ended->arrived_at};
    execution_start_invoked(&probe->execution);
}

void limits_measure(Execution *ended, int device, void (*done)(Execution *ended, Status failure))
{
    Arena *arena = rpc_call_arena(ended->call);
    const DeviceInfo *info = &ended->daemon->fleet.stations[device]->info;
    bool is_gpu = target_is_gpu(&info->target);
    int rows = is_gpu ? GPU_ROWS : info->target.vector_registers * 3 / 8;
    int columns = is_gpu ? GPU_COLUMNS : 2 * info->target.vector_lanes;
    const char *source = arena_format(arena, OP_FORMAT, DEPTH, rows, columns, STREAM_LENGTH);
    int64_t most_bytes = info->memory / 4 < MOST_BYTES ? info->memory / 4 : MOST_BYTES;

    Probe *probe = NEW(arena, Probe);
    *probe = (Probe){
        .ended = ended,
        .done = done,
        .device = device,
        .file = built_in_load(arena, (SourceFile){"limits.op", source, strlen(source)}),
        .tile_points = rows * columns,
        .arithmetic = {"products", FIRST_TILES, MOST_TILES, ARITHMETIC_TIME, INT64_MAX},
        .memory = {"sums", FIRST_ROWS, most_bytes / ROW_BYTES, MEMORY_TIME, INT64_MAX},
    };
    Status failure = probe->file.failure;
    probe->file.failure = OK;
    if (failure)
        finish(probe, failure);
    else
        start_execution(probe);
}
