/* `train`: gets everything ready, and then sees the training through the loss of a worker or of the daemon.
 */
#include <stdio.h>
#include <time.h>

#include "client/computectl/commands.h"
#include "client/computectl/function_file.h"
#include "client/computectl/printable.h"
#include "client/computectl/training/course.h"
#include "client/computectl/training/report.h"
#include "common/clock.h"

#define PATIENCE (120 * SECOND)
#define RETRY_PAUSE (200 * MILLISECOND)
enum { MOST_LOSSES = 5 }; /* with no new checkpoint between them */

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int number)
{
    (void)number;
    is_interrupted = true;
}

/* A second one ends the program, and the last checkpoint stands. */
static void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

/* ---- Getting ready ---- */

static Status check_spared(const Destination *output, const DataFiles *files)
{
    bool is_data = files->labels && destination_is(output, files->labels);
    FOR_EACH (input, files->inputs)
        is_data |= destination_is(output, input->path);
    return is_data ? status_error(STATUS_INVALID_ARGUMENT, "%s holds data; give another -o", output->name)
                   : OK;
}

static Status open_destinations(Course *course)
{
    const TrainOptions *options = &course->options;
    TRY(destination_open(course->session->arena, options->output, &course->output));
    TRY(destination_open(course->session->arena, options->checkpoint, &course->checkpoint));
    if (destination_is(&course->output, course->checkpoint.path))
        return status_error(STATUS_INVALID_ARGUMENT, "--checkpoint and -o must name different files");
    TRY(check_spared(&course->output, &options->data));
    return check_spared(&course->output, &options->test);
}

static Status open_dataset(Course *course, const DataFiles *files, const json_t *function, Dataset *dataset)
{
    if (dataset->rows || !files->labels)
        return OK;
    TRY(dataset_open(course->session, files, function, course->options.has_classes, dataset));
    FOR_EACH (column, dataset->columns)
        if (column->scales_pixels)
            fprintf(stderr, "%s holds u8 for an input of floats, so it is divided by 255\n", column->path);
    return OK;
}

static Status check_model_unchanged(const Course *course)
{
    Hash hash;
    TRY(bookmark_hash_model(course->options.model, &hash));
    return hash_equal(hash, course->identity.model)
               ? OK
               : status_error(STATUS_FAILED_PRECONDITION, "%s has changed since the training began",
                              course->options.model);
}

/* ---- Attempts ---- */

static Status train_uploaded(Course *course, const json_t *function, bool *out_has_started)
{
    TRY(open_dataset(course, &course->options.data, function, &course->data));
    TRY(open_dataset(course, &course->options.test, function, &course->test));
    TRY(course_start(course, field_text(function, "name")));
    *out_has_started = true;
    catch_interrupts();
    return course_finish(course);
}

/* A daemon that has restarted has no temporary uploads, so each attempt makes its own. */
static Status attempt(Course *course, bool is_first, bool *out_has_started)
{
    Session *session = course->session;
    json_t *upload = NULL;
    *out_has_started = false;
    TRY(function_file_upload(session, (FunctionFile){.path = course->options.model}, COMPUTE_LOAD_TEMPORARY,
                             &upload));
    const json_t *function = json_array_get(json_object_get(upload, "functions"), 0);
    Status status = is_first ? OK : check_model_unchanged(course);
    if (!status)
        status = train_uploaded(course, function, out_has_started);
    course_stop(course);
    compute_error_free(compute_unload(session->client, field_text(function, "name")));
    return status;
}

/* Attempts until one starts, or it is time to give up. Consumes `loss`. */
static Status attempt_again(Course *course, Status loss, bool *out_has_started)
{
    fprintf(stderr, "%s; trying again\n", printable(course->session->arena, status_message(loss), ""));
    *out_has_started = false;
    for (int64_t deadline = clock_now() + PATIENCE; status_code(loss) == STATUS_UNAVAILABLE &&
                                                    !*out_has_started && !is_interrupted &&
                                                    clock_now() < deadline;) {
        status_free(loss);
        nanosleep(&(struct timespec){.tv_nsec = RETRY_PAUSE}, NULL);
        loss = attempt(course, false, out_has_started);
    }
    return loss;
}

static Status persevere(Course *course)
{
    bool has_started;
    Status status = attempt(course, true, &has_started);
    for (int losses = 1; status_code(status) == STATUS_UNAVAILABLE && has_started && losses < MOST_LOSSES;) {
        int64_t epochs = course->saved_epochs, rows = course->saved_rows;
        status = attempt_again(course, status, &has_started);
        losses = epochs == course->saved_epochs && rows == course->saved_rows ? losses + 1 : 1;
    }
    if (status_code(status) == STATUS_UNAVAILABLE && course->checkpoint.exists)
        return status_context(status, "stopped; the same command resumes from %s", course->checkpoint.name);
    return status;
}

Status command_train(Session *session)
{
    Course course = {.session = session, .is_interrupted = &is_interrupted};
    TRY(session_misuse(session, train_options_parse(session->arena, &session->arguments, &course.options)));
    course.identity.options = &course.options;
    course.report = report_new(session, course.options.output);
    TRY(open_destinations(&course));
    TRY(bookmark_hash_model(course.options.model, &course.identity.model));
    TRY(persevere(&course));
    report_finish(session, course.report);
    return OK;
}
