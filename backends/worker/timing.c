#include "backends/worker/timing.h"

#include <stdlib.h>

#include "common/clock.h"

enum { MAX_SAMPLES = 255 }; /* of each launch's time; the latest are kept */

/* After a repeat as brief as this, the next is sent before that one's times are read. Otherwise the device
 * would sit waiting for us, and count that as part of the run. */
#define BRIEF MILLISECOND

typedef struct {
    Arena *arena;
    Launcher *launcher;
    const RunCommand *command;
    WorkerReply *reply;
    int laps;         /* the timed parts of a repeat: each launch in a profile, and otherwise the whole */
    int64_t *samples; /* `sample_count` for each lap */
    int sample_count;
    int repeats_read;
    int64_t latest_time;
} Timing;

static Status send_launches(Launcher *launcher, int first, int last)
{
    for (int i = first; i < last; i++)
        TRY(launcher_send(launcher, i));
    return OK;
}

/* The mark before that lap. Repeats take turns with two sets of them. */
static int mark_of(const Timing *timing, int repeat, int lap)
{
    return LAUNCHER_MARKS + repeat % 2 * (timing->laps + 1) + lap;
}

static Status send_repeat(const Timing *timing, int repeat)
{
    const RunCommand *command = timing->command;
    DeviceContext *context = timing->launcher->context;
    if (atomic_load(context->stop))
        return status_error(STATUS_CANCELLED, "stopped");
    TRY(context->backend->mark(context->device, mark_of(timing, repeat, 0)));
    for (int lap = 0; lap < timing->laps; lap++) {
        int first = command->first + lap;
        TRY(send_launches(timing->launcher, first, command->profile ? first + 1 : command->last));
        TRY(context->backend->mark(context->device, mark_of(timing, repeat, lap + 1)));
    }
    return OK;
}

static Status read_next_repeat(Timing *timing)
{
    DeviceContext *context = timing->launcher->context;
    int repeat = timing->repeats_read++;
    int64_t time = 0, limit = timing->command->time_limit;
    for (int lap = 0; lap < timing->laps; lap++) {
        int64_t *sample = &timing->samples[lap * timing->sample_count + repeat % timing->sample_count];
        TRY(context->backend->elapsed(context->device, mark_of(timing, repeat, lap),
                                      mark_of(timing, repeat, lap + 1), sample));
        time += *sample;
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

/* A fault would come again in every repeat, so the first is checked alone. */
static Status send_repeats(Timing *timing, int repeats)
{
    for (int repeat = 0; repeat < repeats; repeat++) {
        TRY(send_repeat(timing, repeat));
        if (repeat == 0)
            TRY(launcher_finish(timing->launcher, OK));
        bool runs_ahead = repeat > 0 && repeat < repeats - 1 && timing->latest_time < BRIEF;
        while (timing->repeats_read < (runs_ahead ? repeat : repeat + 1))
            TRY(read_next_repeat(timing));
    }
    return OK;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int64_t median(int64_t *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, compare_times);
    return times[count / 2];
}

Status timing_send_run(Arena *arena, Launcher *launcher, const RunCommand *command, WorkerReply *reply)
{
    if (!command->repeats && !command->profile)
        return send_launches(launcher, command->first, command->last);

    int repeats = command->repeats ? command->repeats : 1;
    Timing timing = {
        .arena = arena,
        .launcher = launcher,
        .command = command,
        .reply = reply,
        .laps = command->profile ? command->last - command->first : 1,
        .sample_count = repeats < MAX_SAMPLES ? repeats : MAX_SAMPLES,
    };
    timing.samples = NEW_ARRAY(arena, int64_t, (int64_t)timing.laps * timing.sample_count);
    TRY(send_repeats(&timing, repeats));
    for (int64_t lap = 0; command->profile && lap < timing.laps; lap++)
        LIST_PUSH(arena, reply->launch_times,
                  median(&timing.samples[lap * timing.sample_count], timing.sample_count));
    return OK;
}
