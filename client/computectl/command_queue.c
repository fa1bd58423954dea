/* queue, cancel, drain and resume. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "client/computectl/commands.h"
#include "client/computectl/printable.h"
#include "client/computectl/progress.h"
#include "client/computectl/table.h"

static const char *or_dash(const char *text)
{
    return *text ? text : "-";
}

Status command_queue(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_list_queue, &report));
    if (session_print_json(session, json_object_get(report, "requests")))
        return OK;
    Table table = {.arena = session->arena};
    table_add(&table, TABLE_RIGHT "ID\tCLIENT\tFUNCTION\tSTATE\tDEVICE\tPRIORITY\t" TABLE_RIGHT "AGE");
    const json_t *request;
    FOR_EACH_JSON (request, report, "requests")
        table_add(&table, TABLE_RIGHT "%.0f\t%s\t%s\t%s\t%s\t%s\t" TABLE_RIGHT "%.1f s",
                  field_number(request, "id"), field_text(request, "client"),
                  or_dash(printable(table.arena, field_text(request, "function"), "")),
                  field_text(request, "state"), or_dash(field_text(request, "device")),
                  field_text(request, "priority"), field_number(request, "age_seconds"));
    table_print(&table, stdout);
    return OK;
}

static Status parse_target(const Arguments *arguments, uint64_t *out_id)
{
    if (!arguments->operands.count == !arguments->options[OPTION_CLIENT])
        return status_error(STATUS_INVALID_ARGUMENT, "cancel needs either an ID or --client NAME");
    if (!arguments->operands.count)
        return OK;
    const char *text = arguments->operands.items[0];
    char *end = NULL;
    errno = 0;
    *out_id = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || !*out_id)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "expected an ID that `computectl queue` shows, got \"%s\"", text);
    return OK;
}

Status command_cancel(Session *session)
{
    uint64_t id = 0;
    TRY(session_misuse(session, parse_target(&session->arguments, &id)));
    char *json = NULL;
    json_t *report = NULL;
    ComputeError *error =
        id ? compute_cancel(session->client, id, &json)
           : compute_cancel_client(session->client, session->arguments.options[OPTION_CLIENT], &json);
    TRY(session_report(session, error, &json, &report));
    if (!session_print_json(session, report))
        printf("requests cancelled: %.0f\n", field_number(report, "cancelled"));
    return OK;
}

static Status change_devices(Session *session,
                             ComputeError *(*change)(ComputeClient *, const char *, char **),
                             const char *done)
{
    char *json = NULL;
    json_t *report = NULL;
    TRY(session_report(session, change(session->client, session->arguments.operands.items[0], &json), &json,
                       &report));
    if (session_print_json(session, json_object_get(report, "devices")))
        return OK;
    const json_t *device;
    FOR_EACH_JSON (device, report, "devices")
        printf("%s %s\n", done, field_text(device, "name"));
    return OK;
}

Status command_drain(Session *session)
{
    progress_start("finishing accepted work");
    return change_devices(session, compute_drain, "drained");
}

Status command_resume(Session *session)
{
    progress_start("starting");
    return change_devices(session, compute_resume, "resumed");
}
