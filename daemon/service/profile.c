#include "daemon/service/profile.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/integer.h"
#include "daemon/service/wire.h"

enum { KEPT_TURNS = 63 };

/* A kernel that passes the memory's bandwidth by more than the measurement's error is not reading memory. */
#define CACHED_FROM 1.1

typedef Compute__V1__BenchResponse__Launch WireLaunch;

/* Over one turn. */
typedef struct {
    int64_t time;
    double operations, bytes;
    uint32_t calls;
} Totals;

typedef struct {
    WireLaunch *message;
    Totals current, latest;
    int64_t times[KEPT_TURNS];
} ProfiledLaunch;

typedef struct ProfiledPlan {
    uint64_t id;
    int device;
    LIST(ProfiledLaunch) launches;
} ProfiledPlan;

int64_t median_time(int64_t *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, integer_compare);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

/* ---- Gathering ---- */

static char *copy_name(Arena *arena, const char *name)
{
    return arena_format(arena, "%s", utf8_for_reply(arena, name));
}

static WireLaunch *name_launch(Arena *arena, const PlanLaunch *launch, PlacedNodes nodes)
{
    WireLaunch *message = wire_message(arena, &compute__v1__bench_response__launch__descriptor);
    message->stage = copy_name(arena, launch->stage);
    message->nodes = NEW_ARRAY(arena, char *, launch->nodes.count);
    FOR_EACH (node, launch->nodes)
        if (*node < nodes.count)
            message->nodes[message->n_nodes++] = copy_name(arena, nodes.items[*node].name);
    return message;
}

static ProfiledPlan *find_plan(Profile *profile, const Execution *execution, const Plan *plan)
{
    FOR_EACH (known, profile->plans)
        if (known->id == execution->run.plan)
            return known;
    ProfiledPlan added = {.id = execution->run.plan};
    FOR_EACH (launch, plan->launches)
        LIST_PUSH(profile->arena, added.launches,
                  {.message = name_launch(profile->arena, launch, execution_program(execution)->nodes)});
    LIST_PUSH(profile->arena, profile->plans, added);
    return &profile->plans.items[profile->plans.count - 1];
}

void profile_add_run(Profile *profile, const Execution *execution, const WorkerReply *reply)
{
    const Plan *plan = execution_program(execution)->segments.items[execution->segment].plan;
    const int64_t *sizes = execution->run.command.sizes;
    ProfiledPlan *profiled = find_plan(profile, execution, plan);
    profiled->device = execution->run.job.device;
    profile->devices |= ONE_DEVICE(profiled->device);
    int calls = reply->turns ? reply->turns : 1;
    for (int i = 0; i < plan->launches.count && i < reply->launch_times.count; i++) {
        Totals *totals = &profiled->launches.items[i].current;
        totals->time += reply->launch_times.items[i];
        totals->operations += (double)sizes[plan->launches.items[i].operations] * calls;
        totals->bytes += (double)sizes[plan->launches.items[i].touched_bytes] * calls;
        totals->calls += (uint32_t)calls;
    }
}

void profile_end_turn(Profile *profile)
{
    FOR_EACH (plan, profile->plans)
        FOR_EACH (launch, plan->launches) {
            launch->times[profile->turns % KEPT_TURNS] = launch->current.time;
            launch->latest = launch->current;
            launch->current = (Totals){0};
        }
    profile->turns++;
}

/* ---- Reporting ---- */

/* The limit that binds is the one that would need longer for the work. */
static void judge(WireLaunch *message, DeviceLimits limits)
{
    if (limits.gflops == 0)
        return;
    double of_arithmetic = message->gflops / limits.gflops,
           of_memory = message->gb_per_second / limits.gb_per_second;
    message->in_cache = of_memory > CACHED_FROM;
    bool is_memory = !message->in_cache && of_memory > of_arithmetic;
    message->fraction_of_limit = is_memory ? of_memory : of_arithmetic;
    if (message->fraction_of_limit > 0)
        message->bound_by = wire_text(is_memory ? "memory" : "arithmetic");
}

static WireLaunch *describe_launch(ProfiledLaunch *launch, int turns)
{
    WireLaunch *message = launch->message;
    double time = (double)median_time(launch->times, turns < KEPT_TURNS ? turns : KEPT_TURNS);
    message->median_ms = time / MILLISECOND;
    message->calls = launch->latest.calls;
    message->operations = launch->latest.operations;
    message->bytes = launch->latest.bytes;
    message->gflops = time > 0 ? message->operations / time : 0;
    message->gb_per_second = time > 0 ? message->bytes / time : 0;
    return message;
}

static void report_limits(const Profile *profile, const Fleet *fleet, const DeviceView *view,
                          Compute__V1__BenchResponse *response)
{
    WIRE_REPEAT(profile->arena, response, limits, &compute__v1__bench_response__limits__descriptor,
                __builtin_popcountll(profile->devices));
    Compute__V1__BenchResponse__Limits **next = response->limits;
    FOR_EACH_DEVICE (device, profile->devices) {
        Compute__V1__BenchResponse__Limits *message = *next++;
        message->device = wire_text(view_name(view, device));
        message->gflops = fleet->stations[device]->limits.gflops;
        message->gb_per_second = fleet->stations[device]->limits.gb_per_second;
    }
}

void profile_report(Profile *profile, const Fleet *fleet, const DeviceView *view,
                    Compute__V1__BenchResponse *response)
{
    LIST(WireLaunch *) messages = {0};
    double total = 0;
    FOR_EACH (plan, profile->plans)
        FOR_EACH (launch, plan->launches) {
            WireLaunch *message = describe_launch(launch, profile->turns);
            message->device = wire_text(view_name(view, plan->device));
            judge(message, fleet->stations[plan->device]->limits);
            total += message->median_ms;
            LIST_PUSH(profile->arena, messages, message);
        }
    FOR_EACH (message, messages)
        (*message)->share = total > 0 ? (*message)->median_ms / total : 0;
    response->profile = messages.items;
    response->n_profile = (size_t)messages.count;
    report_limits(profile, fleet, view, response);
}
