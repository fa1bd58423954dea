#include <stdlib.h>

#include "client/computectl/call.h"
#include "client/computectl/commands.h"
#include "client/computectl/progress.h"
#include "client/computectl/table.h"

/* Gives 0 where the option is absent, which leaves the choice to the daemon. */
static Status parse_runs(Session *session, uint32_t *out_runs)
{
    const char *text = session->arguments.options[OPTION_RUNS];
    char *end = NULL;
    long long runs = text ? strtoll(text, &end, 10) : 0;
    *out_runs = (uint32_t)runs;
    if (!text || (!*end && runs > 0 && runs <= UINT32_MAX))
        return OK;
    return session_misuse(
        session, status_error(STATUS_INVALID_ARGUMENT, "-n: expected a count from 1, got \"%s\"", text));
}

static void print_profile(Arena *arena, const json_t *report)
{
    double total = 0;
    const json_t *launch;
    FOR_EACH_JSON (launch, report, "profile")
        total += field_number(launch, "median_ms");

    Table table = {.arena = arena};
    table_add(&table, TABLE_RIGHT "LAUNCH\t" TABLE_RIGHT "MS\t" TABLE_RIGHT "SHARE\tSTAGE");
    int number = 0;
    FOR_EACH_JSON (launch, report, "profile") {
        double time = field_number(launch, "median_ms");
        table_add(&table, TABLE_RIGHT "%d\t" TABLE_RIGHT "%.4f\t" TABLE_RIGHT "%.1f%%\t%s", number++, time,
                  total > 0 ? 100 * time / total : 0, field_text(launch, "stage"));
    }
    table_add(&table, TABLE_RIGHT "all\t" TABLE_RIGHT "%.4f", total);
    table_print(&table, stdout);
}

static Status bench(Session *session, const ComputeRequest *request)
{
    uint32_t runs = 0;
    TRY(parse_runs(session, &runs));
    unsigned flags = session->arguments.options[OPTION_PROFILE] ? COMPUTE_BENCH_PROFILE : 0;
    char *json = NULL;
    json_t *report = NULL;
    progress_start("compiling and timing");
    TRY(session_report(session, compute_bench(session->client, request, runs, flags, &json), &json, &report));
    if (session_print_json(session, report))
        return OK;
    if (flags & COMPUTE_BENCH_PROFILE)
        print_profile(session->arena, report);
    printf("median %.4f ms  (min %.4f, mean %.4f, max %.4f; runs %.0f, kernels %.0f, device %s)\n",
           field_number(report, "median_ms"), field_number(report, "min_ms"), field_number(report, "mean_ms"),
           field_number(report, "max_ms"), field_number(report, "runs"), field_number(report, "launches"),
           field_text(report, "device"));
    return OK;
}

Status command_bench(Session *session)
{
    TRY(parse_runs(session, &(uint32_t){0})); /* before anything is uploaded */
    return call_perform(session, CALL_WITH_DATA, bench);
}
