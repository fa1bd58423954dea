#include <stdlib.h>

#include "client/computectl/call.h"
#include "client/computectl/commands.h"
#include "client/computectl/profile.h"
#include "client/computectl/progress.h"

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

static Status bench(Session *session, const ComputeRequest *request)
{
    uint32_t runs = 0;
    TRY(parse_runs(session, &runs));
    const char *trace = session->arguments.options[OPTION_TRACE];
    bool shows_profile = session->arguments.options[OPTION_PROFILE];
    unsigned flags = shows_profile || trace ? COMPUTE_BENCH_PROFILE : 0;
    char *json = NULL;
    json_t *report = NULL;
    progress_start("compiling and timing");
    TRY(session_report(session, compute_bench(session->client, request, runs, flags, &json), &json, &report));
    if (trace)
        TRY(profile_write_trace(session, report, trace));
    if (session_print_json(session, report))
        return OK;
    if (shows_profile)
        profile_print(session->arena, report);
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
