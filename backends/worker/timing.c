#include "backends/worker/timing.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/integer.h"

enum { MAX_SAMPLES = 255 }; /* of each launch's time; the latest are kept */

/* After a repeat as brief as this, the next is sent before that one's times are read. Otherwise the device
 * would sit waiting for us, and count that as part of the run. */
#define BRIEF MILLISECOND

typedef struct {
    Arena *arena;
    Launcher *launcher;
    const RunCommand *command;
    WorkerReply *reply;
    int laps;           /* the timed parts of a repeat: each launch in a profile, and otherwise the whole */
    int64_t *lap_times; /* of one repeat */
    int64_t *samples;   /* `sample_count` for each lap */
    int sample_count;
    int repeats_read;
    int64_t latest_time;
    int64_t began_at;
} Timing;

/* The mark before that lap. Repeats take turns with two sets of them. */
static int mark_of(const Timing *timing, int repeat, int lap)
{
    return LAUNCHER_MARKS + repeat % 2 * (timing->laps + 1) + lap;
}

/* The lap that a launch belongs to. */
static int lap_of(const Timing *timing, int launch)
{
    return timing->command->profile ? launch : 0;
}

/* From launch `*next`, which it leaves short of the last only if it yields. */
static Status send_repeat(const Timing *timing, int repeat, int *next)
{
    const RunCommand *command = timing->command;
    DeviceContext *context = timing->launcher->context;
    if (atomic_load(&context->flags->stop))
        return status_error(STATUS_CANCELLED, "stopped");
    int lap = lap_of(timing, *next);
    TRY(context->backend->mark(context->device, mark_of(timing, repeat, lap)));
    while (lap < timing->laps) {
        TRY(launcher_send_until_yield(timing->launcher, next, command->profile ? lap + 1 : command->last));
        TRY(context->backend->mark(context->device, mark_of(timing, repeat, ++lap)));
        if (launcher_should_yield(timing->launcher))
            break;
    }
    return OK;
}

static Status read_lap(const Timing *timing, int repeat, int lap, int64_t *out_time)
{
    DeviceContext *context = timing->launcher->context;
    return context->backend->elapsed(context->device, mark_of(timing, repeat, lap),
                                     mark_of(timing, repeat, lap + 1), out_time);
}

static Status record_repeat(Timing *timing, const int64_t *lap_times)
{
    int repeat = timing->repeats_read++;
    int64_t time = 0, limit = timing->command->time_limit;
    for (int lap = 0; lap < timing->laps; lap++) {
        timing->samples[lap * timing->sample_count + repeat % timing->sample_count] = lap_times[lap];
        time += lap_times[lap];
    }
    timing->latest_time = time;
    if (!timing->command->repeats)
        return OK;
    if (limit && time > limit)
        return status_error(STATUS_DEADLINE_EXCEEDED,
                            "one run took %.3g s, and limits.max_run_time is %.3g s", (double)time / SECOND,
                            (double)limit / SECOND);
    LIST_PUSH(timing->arena, timing->reply->repeat_times, time);
    return OK;
}

static Status read_repeats_before(Timing *timing, int end)
{
    while (timing->repeats_read < end) {
        for (int lap = 0; lap < timing->laps; lap++)
            TRY(read_lap(timing, timing->repeats_read, lap, &timing->lap_times[lap]));
        TRY(record_repeat(timing, timing->lap_times));
    }
    return OK;
}

/* A fault would come again in every repeat, so the first is checked alone. It may pause like any run, and its
 * time is then the sum of its parts'. */
static Status run_first_repeat(Timing *timing)
{
    const RunCommand *command = timing->command;
    int next = command->first;
    if (next == 0)
        memset(timing->lap_times, 0, (size_t)timing->laps * sizeof *timing->lap_times);
    TRY(send_repeat(timing, 0, &next));
    TRY(launcher_finish(timing->launcher, OK));
    for (int lap = lap_of(timing, command->first); lap < (command->profile ? next : 1); lap++) {
        int64_t time;
        TRY(read_lap(timing, 0, lap, &time));
        timing->lap_times[lap] += time;
    }
    timing->reply->paused_at = next < command->last ? next : 0;
    return timing->reply->paused_at ? OK : record_repeat(timing, timing->lap_times);
}

static bool is_turn_over(const Timing *timing)
{
    int64_t turn_time = timing->command->turn_time;
    return launcher_should_yield(timing->launcher) ||
           (turn_time && clock_now() - timing->began_at > turn_time);
}

/* One that a yield cuts short is not counted. */
static Status run_later_repeats(Timing *timing)
{
    int sent = 1;
    while (sent < timing->command->repeats && !is_turn_over(timing)) {
        int next = 0;
        TRY(send_repeat(timing, sent, &next));
        if (next < timing->command->last)
            break;
        sent++;
        TRY(read_repeats_before(timing, timing->latest_time < BRIEF ? sent - 1 : sent));
    }
    return read_repeats_before(timing, sent);
}

static int64_t median(int64_t *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, integer_compare);
    return times[count / 2];
}

static Status send_once(Launcher *launcher, const RunCommand *command, WorkerReply *reply)
{
    int next = command->first;
    TRY(launcher_send_until_yield(launcher, &next, command->last));
    reply->paused_at = next < command->last ? next : 0;
    return OK;
}

Status timing_send_run(Arena *arena, Launcher *launcher, const RunCommand *command, WorkerReply *reply)
{
    if (!command->repeats && !command->profile)
        return send_once(launcher, command, reply);

    int repeats = command->repeats ? command->repeats : 1;
    Timing timing = {
        .arena = arena,
        .launcher = launcher,
        .command = command,
        .reply = reply,
        .laps = command->profile ? command->last : 1,
        .lap_times = launcher->loaded->states[command->priority].lap_times,
        .sample_count = repeats < MAX_SAMPLES ? repeats : MAX_SAMPLES,
        .began_at = clock_now(),
    };
    timing.samples = NEW_ARRAY(arena, int64_t, (int64_t)timing.laps * timing.sample_count);
    TRY(run_first_repeat(&timing));
    if (reply->paused_at)
        return OK;
    if (command->first == 0)
        TRY(run_later_repeats(&timing));
    int taken = timing.repeats_read < timing.sample_count ? timing.repeats_read : timing.sample_count;
    for (int64_t lap = 0; command->profile && lap < timing.laps; lap++)
        LIST_PUSH(arena, reply->launch_times, median(&timing.samples[lap * timing.sample_count], taken));
    return OK;
}

Status timing_send_turn(Launcher *launcher, const RunCommand *command, WorkerReply *reply)
{
    DeviceContext *context = launcher->context;
    Timing timing = {.launcher = launcher, .command = command, .laps = command->last};
    for (int launch = 0; launch <= command->last; launch++) {
        if (command->profile)
            TRY(context->backend->mark(context->device, mark_of(&timing, 0, launch)));
        if (launch < command->last)
            TRY(launcher_send(launcher, launch));
    }
    for (int lap = 0; lap < reply->launch_times.count; lap++) {
        int64_t time;
        TRY(read_lap(&timing, 0, lap, &time));
        reply->launch_times.items[lap] += time;
    }
    return OK;
}
