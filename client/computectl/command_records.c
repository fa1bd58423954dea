/* records list, remove, clear, export and import. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "client/computectl/commands.h"
#include "client/computectl/table.h"
#include "common/file.h"

enum { LARGEST_FILE = 16 << 20 };

static const char *describe_picks(Arena *arena, const json_t *record)
{
    Text text = {.arena = arena};
    const json_t *pick;
    FOR_EACH_JSON (pick, record, "picks")
        text_format(&text, "%s%s %s", text.length ? ", " : "", field_text(pick, "decision"),
                    field_text(pick, "value"));
    return text_string(&text);
}

static Status list_records(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_list_records, &report));
    if (session_print_json(session, json_object_get(report, "records")))
        return OK;
    Table table = {.arena = session->arena};
    table_add(&table, "ID\tFOR\tTARGET\t" TABLE_RIGHT "SPEEDUP\tPICKS\tSHAPE");
    const json_t *record;
    FOR_EACH_JSON (record, report, "records") {
        const char *client = field_text(record, "client");
        table_add(&table, "%s\t%s\t%s\t" TABLE_RIGHT "%.2f\t%s\t%s", field_text(record, "id"),
                  *client ? client : "everyone", field_text(record, "target"),
                  field_number(record, "speedup"), describe_picks(session->arena, record),
                  field_text(record, "shape"));
    }
    table_print(&table, stdout);
    return OK;
}

static Status print_count(Session *session, ComputeError *error, char **json, const char *deed)
{
    json_t *report = NULL;
    TRY(session_report(session, error, json, &report));
    if (!session_print_json(session, report))
        printf("records %s: %.0f\n", deed, field_number(report, "records"));
    return OK;
}

static Status remove_records(Session *session)
{
    const Arguments *arguments = &session->arguments;
    char *json = NULL;
    ComputeError *error =
        compute_remove_records(session->client, arguments->options[OPTION_CLIENT],
                               arguments->operands.items + 1, (size_t)arguments->operands.count - 1, &json);
    return print_count(session, error, &json, "removed");
}

static Status clear_records(Session *session)
{
    char *json = NULL;
    ComputeError *error =
        compute_clear_records(session->client, session->arguments.options[OPTION_CLIENT], &json);
    return print_count(session, error, &json, "removed");
}

static Status write_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    bool is_written = file && fputs(text, file) >= 0;
    if (file && fclose(file) != 0)
        is_written = false;
    return is_written ? OK : status_from_errno(errno, "cannot write %s", path);
}

static Status export_records(Session *session)
{
    const Arguments *arguments = &session->arguments;
    char *text = NULL;
    TRY(status_from_client(
        compute_export_records(session->client, arguments->options[OPTION_CLIENT], &text)));
    Status status = OK;
    if (arguments->operands.count == 1)
        fputs(text, stdout);
    else if (!(status = write_text(arguments->operands.items[1], text)))
        session_print_json(session, session_keep(session, json_object()));
    compute_text_free(text);
    return status;
}

static Status import_records(Session *session)
{
    const char *path = session->arguments.operands.items[1];
    Bytes file;
    TRY(file_read(session->arena, path, LARGEST_FILE, &file));
    char *json = NULL;
    ComputeError *error = compute_import_records(session->client, file.data, file.size, &json);
    return status_context(print_count(session, error, &json, "imported"), "%s", path);
}

Status command_records(Session *session)
{
    static const struct {
        const char *name;
        Status (*perform)(Session *session);
        int fewest, most;
        bool takes_client;
    } actions[] = {
        {"list", list_records, 0, 0, false},     {"remove", remove_records, 1, INT_MAX, true},
        {"clear", clear_records, 0, 0, true},    {"export", export_records, 0, 1, true},
        {"import", import_records, 1, 1, false},
    };
    const Arguments *arguments = &session->arguments;
    int count = arguments->operands.count - 1;
    for (int i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(actions[i].name, arguments->operands.items[0]) != 0 || count < actions[i].fewest ||
            count > actions[i].most)
            continue;
        if (arguments->options[OPTION_CLIENT] && !actions[i].takes_client)
            return session_misuse(
                session,
                status_error(STATUS_INVALID_ARGUMENT, "records %s has no option --client", actions[i].name));
        return actions[i].perform(session);
    }
    return session_misuse(
        session, status_error(STATUS_INVALID_ARGUMENT,
                              "records needs list, remove ID..., clear, export [FILE] or import FILE"));
}
