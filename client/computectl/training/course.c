#include "client/computectl/training/course.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/computectl/progress.h"
#include "client/computectl/training/pass.h"
#include "client/computectl/training/report.h"
#include "common/clock.h"
#include "common/file.h"

/* By default, saving takes no more than about a twentieth of the time. */
#define USUAL_INTERVAL (30 * SECOND)
enum { INTERVAL_PER_SAVE = 20 };

/* A short training never needs its data's hash, which takes as long as an epoch of a small model. */
static const Identity *identity(Course *course)
{
    if (!course->has_hashed_data)
        course->identity.data = dataset_hash(&course->data);
    course->has_hashed_data = true;
    return &course->identity;
}

/* ---- Checkpoints ---- */

static void plan_checkpoint(Course *course, int64_t time_to_save)
{
    int64_t given = course->options.checkpoint_interval, patient = INTERVAL_PER_SAVE * time_to_save;
    course->checkpoint_due = clock_now() + (given                      ? given
                                            : patient > USUAL_INTERVAL ? patient
                                                                       : USUAL_INTERVAL);
    course->saved_epochs = course->position.epochs;
    course->saved_rows = course->position.totals.rows;
}

static Status write_checkpoint(Course *course, Arena *arena)
{
    Bytes bookmark = bookmark_write(arena, identity(course), course->position), file;
    int64_t start = clock_now();
    TRY(status_from_client(compute_training_get_checkpoint(course->training, bookmark.data, bookmark.size,
                                                           &file.data, &file.size)));
    if (destination_has_changed(&course->checkpoint))
        return status_error(STATUS_ABORTED, "something else has written %s; give each training its own -o",
                            course->checkpoint.name);
    TRY(destination_write(&course->checkpoint, file));
    plan_checkpoint(course, clock_now() - start);
    return OK;
}

static Status save_checkpoint(Course *course)
{
    Arena arena = {0};
    progress_start("saving a checkpoint");
    Status status = write_checkpoint(course, &arena);
    arena_free(&arena);
    return status;
}

static Status find_position(Course *course)
{
    Bytes bookmark;
    bookmark.data = compute_training_client_state(course->training, &bookmark.size);
    TRY(bookmark_read(bookmark, identity(course), &course->position));
    Position position = course->position;
    if (position.totals.rows > course->data.rows || position.epochs > course->options.epochs ||
        (position.epochs == course->options.epochs && position.totals.rows))
        return status_error(STATUS_FAILED_PRECONDITION, "it has gone past --epochs %" PRId64,
                            course->options.epochs);
    fprintf(stderr, "resuming from %s, after %" PRId64 " epochs and %" PRId64 " rows\n",
            course->checkpoint.name, position.epochs, position.totals.rows);
    return OK;
}

/* ---- Starting ---- */

static Status open_stream(Course *course, Bytes checkpoint)
{
    char *json = NULL;
    json_t *started = NULL;
    progress_start("starting");
    ComputeError *error = compute_training_start(course->session->client, course->request, checkpoint.data,
                                                 checkpoint.size, &course->training, &json);
    TRY(session_report(course->session, error, &json, &started));
    report_start(course->report, started);
    return OK;
}

static Status resume(Course *course, Arena *arena)
{
    Bytes checkpoint;
    const char *name = course->checkpoint.name;
    TRY(file_read(arena, name, SIZE_MAX / 2, &checkpoint));
    Status failure = open_stream(course, checkpoint);
    if (failure && !strstr(status_message(failure), "checkpoint"))
        return failure; /* a wrong device, say, is no reason to remove it */
    if (!failure)
        failure = find_position(course);
    if (!failure)
        return OK;
    Status refusal =
        status_error(status_code(failure), "cannot resume from %s: %s\nTo start afresh, remove that file.",
                     name, status_message(failure));
    status_free(failure);
    return refusal;
}

Status course_start(Course *course, const char *function)
{
    course->request = train_options_request(&course->options, function);
    course->position = (Position){0};
    Arena arena = {0};
    Status status = course->checkpoint.exists ? resume(course, &arena) : open_stream(course, (Bytes){0});
    arena_free(&arena);
    if (!status)
        plan_checkpoint(course, 0);
    return status;
}

void course_stop(Course *course)
{
    compute_training_free(course->training);
    compute_request_free(course->request);
    course->training = NULL;
    course->request = NULL;
}

/* ---- Epochs ---- */

static bool should_pause(void *context)
{
    const Course *course = context;
    return *course->is_interrupted || clock_now() >= course->checkpoint_due;
}

static Status complete_pass(Course *course, Pass pass, Totals *totals)
{
    pass.training = course->training;
    pass.request = course->request;
    pass.batch = course->options.batch;
    pass.should_pause = should_pause;
    pass.context = course;
    while (totals->rows < pass.dataset->rows) {
        TRY(pass_continue(&pass, totals));
        bool stops = *course->is_interrupted;
        if (should_pause(course))
            TRY(save_checkpoint(course));
        if (stops)
            return status_error(STATUS_CANCELLED, "interrupted in %s; the same command resumes from %s",
                                pass.activity, course->checkpoint.name);
    }
    return OK;
}

static Status run_epoch(Course *course, Arena *arena)
{
    Position *position = &course->position;
    int64_t start = clock_now(), *order = pass_order(arena, course->data.rows);
    pass_shuffle(order, course->data.rows, course->options.seed, position->epochs);
    const char *name =
        arena_format(arena, "epoch %" PRId64 " of %" PRId64, position->epochs + 1, course->options.epochs);
    TRY(complete_pass(course, (Pass){.dataset = &course->data, .order = order, .activity = name},
                      &position->totals));
    EpochResult result = {position->epochs + 1, position->totals, .time = clock_now() - start};
    Pass test = {.dataset = &course->test,
                 .order = pass_order(arena, course->test.rows),
                 .flags = COMPUTE_TRAINING_EVALUATE,
                 .activity = arena_format(arena, "the test after %s", name)};
    TRY(complete_pass(course, test, &result.test));
    report_epoch(course->session, course->report, name, &result);
    *position = (Position){.epochs = position->epochs + 1};
    return OK;
}

/* The model is safe before its checkpoint goes. */
static Status save_model(Course *course)
{
    Bytes model;
    if (course->options.keeps_checkpoint)
        TRY(save_checkpoint(course));
    progress_start("saving the model");
    TRY(status_from_client(compute_training_get_model(course->training, &model.data, &model.size)));
    TRY(destination_write(&course->output, model));
    bool is_spent = !course->options.keeps_checkpoint && !destination_has_changed(&course->checkpoint);
    if (is_spent && unlink(course->checkpoint.path) != 0 && errno != ENOENT)
        return status_from_errno(errno, "the model is saved, but cannot remove %s", course->checkpoint.name);
    return OK;
}

Status course_finish(Course *course)
{
    while (course->position.epochs < course->options.epochs) {
        Arena arena = {0};
        Status status = run_epoch(course, &arena);
        arena_free(&arena);
        TRY(status);
    }
    return save_model(course);
}
