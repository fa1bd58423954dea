#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "client/computectl/call.h"
#include "client/computectl/commands.h"
#include "client/computectl/printable.h"
#include "client/computectl/table.h"
#include "common/clock.h"
#include "common/quantity.h"

#define DEFAULT_BUDGET (60 * SECOND)

typedef struct {
    double budget; /* in seconds */
    bool is_terminal;
    size_t wins_shown;
} Display;

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int number)
{
    (void)number;
    is_interrupted = true;
}

static Status parse_budget(Session *session, double *out_seconds)
{
    const char *text = session->arguments.options[OPTION_BUDGET];
    int64_t time = DEFAULT_BUDGET;
    bool is_valid = !text || (quantity_parse(text, QUANTITY_TIME, &time) && time > 0);
    *out_seconds = (double)time / SECOND;
    return is_valid
               ? OK
               : session_misuse(session,
                                status_error(STATUS_INVALID_ARGUMENT,
                                             "--budget needs a time such as 30s or 10m, got \"%s\"", text));
}

/* A terminal has one line that changes. A log gets a line only when there is news. */
static bool show_progress(const char *json, void *context)
{
    Display *display = context;
    Arena arena = {0};
    json_t *report = json_loads(json, 0, NULL);
    size_t wins = json_array_size(json_object_get(report, "wins"));
    const char *line = arena_format(
        &arena, "tuning: %.0f of %.0f s, tried %.0f, won %zu, saved %.3g ms", field_number(report, "seconds"),
        display->budget, field_number(report, "candidates"), wins, field_number(report, "saved_ms"));
    const char *stage = printable(&arena, field_text(report, "stage"), "");
    if (display->is_terminal)
        fprintf(stderr, "\r%s%s%.20s\033[K", line, *stage ? "; at " : "", stage);
    else if (wins > display->wins_shown)
        fprintf(stderr, "%s\n", line);
    display->wins_shown = wins;
    json_decref(report);
    arena_free(&arena);
    return !is_interrupted;
}

static void print_wins(Arena *arena, const json_t *report)
{
    Table table = {.arena = arena};
    table_add(&table, "RECORD\tDECISION\tFROM\tTO\t" TABLE_RIGHT "MS BEFORE\t" TABLE_RIGHT "MS AFTER\tSTAGE");
    const json_t *win;
    FOR_EACH_JSON (win, report, "wins")
        table_add(&table, "%s\t%s\t%s\t%s\t" TABLE_RIGHT "%.4f\t" TABLE_RIGHT "%.4f\t%s",
                  field_text(win, "record"), field_text(win, "decision"), field_text(win, "before"),
                  field_text(win, "after"), field_number(win, "before_ms"), field_number(win, "after_ms"),
                  field_text(win, "stage"));
    if (table.rows.count > 1)
        table_print(&table, stdout);
}

static void print_summary(const json_t *report)
{
    const char *state = field_text(report, "state");
    const char *ending = !strcmp(state, "finished")  ? "nothing left to try"
                         : !strcmp(state, "stopped") ? "stopped"
                                                     : "out of time";
    if (!*field_text(report, "device")) {
        printf("%s before anything was tried\n", ending);
        return;
    }
    printf(
        "saved %.4f of %.4f ms  (tried %.0f, won %zu, failed %.0f, wrong %.0f; device %s; %s after %.0f s)\n",
        field_number(report, "saved_ms"), field_number(report, "run_ms"), field_number(report, "candidates"),
        json_array_size(json_object_get(report, "wins")), field_number(report, "failed"),
        field_number(report, "wrong"), field_text(report, "device"), ending, field_number(report, "seconds"));
}

static Status tune(Session *session, const ComputeRequest *request)
{
    Display display = {.is_terminal = isatty(STDERR_FILENO)};
    TRY(parse_budget(session, &display.budget));
    /* A second one ends the program, and the daemon still keeps what was won. */
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND},
              NULL);
    char *json = NULL;
    json_t *report = NULL;
    ComputeError *error =
        compute_tune(session->client, request, display.budget, show_progress, &display, &json);
    if (display.is_terminal)
        fputs("\r\033[K", stderr);
    TRY(session_report(session, error, &json, &report));
    if (session_print_json(session, report))
        return OK;
    print_wins(session->arena, report);
    print_summary(report);
    return OK;
}

Status command_tune(Session *session)
{
    TRY(parse_budget(session, &(double){0})); /* before anything is uploaded */
    return call_perform(session, CALL_WITH_DATA, tune);
}
