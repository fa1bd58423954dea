#include "client/computectl/training/pass.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "client/computectl/elements.h"
#include "client/computectl/progress.h"
#include "common/clock.h"

/* A request has as many steps as take REQUEST_TIME, which spreads its cost and keeps a pause prompt. How the
 * steps are grouped does not change what they do. */
enum { IN_FLIGHT = 3, REQUEST_BYTES = 1 << 20, MOST_STEPS = 256 };
#define REQUEST_TIME (50 * MILLISECOND)
#define REDRAW_TIME (200 * MILLISECOND)

typedef struct {
    const Pass *pass;
    Totals *totals;
    void *buffer;
    int64_t most_steps, steps; /* in a request */
    int64_t sent;              /* rows */
    int unanswered;
    int64_t answered_at, drawn_at; /* 0 until the first answer */
} Feed;

static int64_t clamp(int64_t value, int64_t lowest, int64_t highest)
{
    return value > highest ? highest : value < lowest ? lowest : value;
}

static Status send_next(Feed *feed)
{
    const Pass *pass = feed->pass;
    int64_t count = clamp(feed->steps * pass->batch, 1, pass->dataset->rows - feed->sent);
    TRY(dataset_fill(pass->dataset, pass->order + feed->sent, count, feed->buffer, pass->request));
    TRY(status_from_client(
        compute_training_send(pass->training, pass->request, (uint32_t)pass->batch, pass->flags)));
    feed->sent += count;
    feed->unanswered++;
    return OK;
}

static void draw(Feed *feed)
{
    const Totals *totals = feed->totals;
    if (feed->answered_at - feed->drawn_at < REDRAW_TIME || !isatty(STDERR_FILENO))
        return;
    feed->drawn_at = feed->answered_at;
    fprintf(stderr, "\r%s: %" PRId64 " of %" PRId64 " rows, loss %.4g\033[K", feed->pass->activity,
            totals->rows, feed->pass->dataset->rows, totals->loss_sum / (double)totals->rows);
}

static Status count_step(Totals *totals, const ComputeStep *step)
{
    if (!isfinite(step->loss))
        return status_error(STATUS_INVALID_ARGUMENT, "the loss is %s",
                            isnan(step->loss) ? "NaN" : "infinite");
    totals->rows += step->rows;
    totals->labels += step->labels;
    totals->correct += step->correct;
    totals->skipped += step->skipped;
    totals->loss_sum += step->loss * (double)step->rows;
    return OK;
}

static Status receive_next(Feed *feed)
{
    size_t count = 0;
    if (!feed->answered_at)
        progress_start("compiling");
    TRY(status_from_client(compute_training_receive(feed->pass->training, &count)));
    for (size_t index = 0; index < count; index++)
        TRY(count_step(feed->totals, compute_training_step(feed->pass->training, index)));
    feed->unanswered--;
    int64_t now = clock_now(), fitting = REQUEST_TIME * (int64_t)count / (now - feed->answered_at + 1);
    feed->steps = clamp(fitting, 1, clamp(2 * feed->steps, 1, feed->most_steps));
    feed->answered_at = now;
    draw(feed);
    return OK;
}

static Status feed_device(Feed *feed)
{
    const Pass *pass = feed->pass;
    for (bool goes_on = true; goes_on || feed->unanswered;) {
        if (goes_on && feed->unanswered < IN_FLIGHT)
            TRY(send_next(feed));
        else
            TRY(receive_next(feed));
        goes_on = goes_on && feed->sent < pass->dataset->rows && !pass->should_pause(pass->context);
    }
    return OK;
}

/* A bad number in the rows that were under way is the likeliest cause of a refusal. */
static Status find_cause(const Feed *feed, Status failure)
{
    int64_t first = feed->totals->rows;
    if (!failure || status_code(failure) == STATUS_UNAVAILABLE)
        return failure;
    Status cause = dataset_check_finite(feed->pass->dataset, feed->pass->order + first, feed->sent - first);
    if (!cause)
        return failure;
    cause = status_context(cause, "%s", status_message(failure));
    status_free(failure);
    return cause;
}

Status pass_continue(const Pass *pass, Totals *totals)
{
    const Dataset *dataset = pass->dataset;
    Arena arena = {0};
    Feed feed = {pass, totals, .steps = 1, .sent = totals->rows};
    feed.most_steps = clamp(REQUEST_BYTES / (int64_t)dataset->row_bytes / pass->batch, 1, MOST_STEPS);
    feed.buffer = dataset_buffer(&arena, dataset, clamp(feed.most_steps * pass->batch, 1, dataset->rows));
    Status status = find_cause(&feed, feed_device(&feed));
    if (feed.drawn_at)
        fputs("\r\033[K", stderr);
    arena_free(&arena);
    return status_context(status, "%s", pass->activity);
}

int64_t *pass_order(Arena *arena, int64_t rows)
{
    int64_t *order = NEW_ARRAY(arena, int64_t, rows);
    for (int64_t row = 0; row < rows; row++)
        order[row] = row;
    return order;
}

/* Fisher and Yates's, inside out. */
void pass_shuffle(int64_t *order, int64_t rows, int64_t seed, int64_t epoch)
{
    uint64_t state = (uint64_t)seed;
    state = random_next(&state) + (uint64_t)epoch;
    state = random_next(&state);
    for (int64_t row = 0; row < rows; row++) {
        uint64_t place = random_next(&state) % (uint64_t)(row + 1);
        order[row] = order[place];
        order[place] = row;
    }
}
