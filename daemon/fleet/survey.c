#include "daemon/fleet/survey.h"

#include <stdlib.h>
#include <string.h>

#include "common/channel.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

#define TIME_TO_DIE (5 * SECOND)

/* ---- In the child ---- */

static Status answer(Arena *arena)
{
    Bytes name;
    TRY(channel_receive(arena, PROCESS_FIRST_FILE, &name, NULL));
    DeviceSpec spec = {.backend = arena_string(arena, name.data, name.size), .memory = INT64_MAX};
    TRY(backend_enter_sandbox(spec.backend));
    DeviceInfos cards;
    Status failure = backend_discover(arena, &spec, &cards);
    Text report = {.arena = arena};
    bytes_put_status(&report, failure);
    bytes_put_blob(&report, (Bytes){cards.items, failure ? 0 : cards.count * sizeof *cards.items});
    status_free(failure);
    return channel_send(PROCESS_FIRST_FILE, bytes_of_text(&report), -1);
}

int survey_main(void)
{
    process_become_child("computed-survey");
    Arena arena = {0};
    Status failure = answer(&arena);
    int exit_status = failure ? EXIT_FAILURE : EXIT_SUCCESS;
    log_failure(failure);
    arena_free(&arena);
    return exit_status;
}

/* ---- In the daemon ---- */

static Status start_child(Survey *survey)
{
    int sockets[2];
    TRY(channel_open(sockets));
    survey->socket = sockets[0];
    Status failure = channel_send(sockets[0], (Bytes){survey->backend, strlen(survey->backend)}, -1);
    if (!failure)
        failure = process_start_self(SURVEY_ROLE, &sockets[1], 1, &survey->process);
    file_close(&sockets[1]);
    return failure;
}

Survey survey_start(const char *backend)
{
    Survey survey = {.backend = backend, .socket = -1, .started_at = clock_now()};
    survey.failure = start_child(&survey);
    return survey;
}

static Status read_report(Arena *arena, Bytes report, DeviceInfos *out_cards)
{
    ByteReader reader = {.rest = report};
    TRY(bytes_get_status(&reader));
    Bytes cards = bytes_get_blob(&reader);
    if (!bytes_finished(&reader) || cards.size == 0)
        return status_error(STATUS_NOT_FOUND, "the driver lists no card");
    out_cards->items = arena_copy(arena, cards.data, cards.size);
    out_cards->count = (int)(cards.size / sizeof(DeviceInfo));
    return OK;
}

/* It is not left to exit by itself, since a driver can hang while unloading too. */
static Status end_child(Process *process)
{
    process_kill(process);
    if (process_ends_by(process, clock_now() + TIME_TO_DIE))
        return process_wait(process);
    file_close(&process->pidfd);
    return status_error(STATUS_INTERNAL, "is stuck in the driver");
}

static Status collect(Arena *arena, Survey *survey, int64_t time_limit)
{
    int64_t deadline;
    if (__builtin_add_overflow(survey->started_at, time_limit, &deadline))
        deadline = INT64_MAX;
    if (!file_is_readable_by(survey->socket, deadline)) {
        status_free(end_child(&survey->process));
        return status_error(STATUS_DEADLINE_EXCEEDED,
                            "the driver did not list its cards within limits.max_start_time (%g s)",
                            (double)time_limit / SECOND);
    }
    Bytes report;
    Status broken = channel_receive(arena, survey->socket, &report, NULL);
    Status ending = end_child(&survey->process);
    Status failure = broken
                         ? status_error(STATUS_INTERNAL, "the process that asked the driver for its cards %s",
                                        ending ? status_message(ending) : "exited")
                         : read_report(arena, report, &survey->cards);
    status_free(broken);
    status_free(ending);
    return failure;
}

void survey_finish(Arena *arena, Survey *survey, int64_t time_limit)
{
    if (!survey->failure)
        survey->failure = collect(arena, survey, time_limit);
    file_close(&survey->socket);
}
