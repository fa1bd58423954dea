/* status, devices and reload. */
#include <string.h>

#include "client/computectl/commands.h"
#include "client/computectl/device_tables.h"
#include "client/computectl/progress.h"
#include "client/computectl/table.h"

/* Every integer of a status report is a counter, so a newer daemon's show up too. */
static void add_counters(Table *table, json_t *report)
{
    const char *name;
    json_t *value;
    json_object_foreach (report, name, value) {
        char *label = arena_string(table->arena, name, strlen(name));
        for (char *gap = label; (gap = strchr(gap, '_'));)
            *gap = ' ';
        if (json_is_integer(value))
            table_add(table, "%s\t%" JSON_INTEGER_FORMAT, label, json_integer_value(value));
    }
}

Status command_status(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_get_status, &report));
    if (session_print_json(session, report))
        return OK;
    Table summary = {.arena = session->arena};
    table_add(&summary, "address\t%s", compute_client_address(session->client));
    table_add(&summary, "version\t%s", field_text(report, "version"));
    table_add(&summary, "ready\t%s", json_is_true(json_object_get(report, "ready")) ? "yes" : "no");
    table_add(&summary, "uptime\t%s",
              format_duration(session->arena, field_number(report, "uptime_seconds")));
    add_counters(&summary, report);
    table_print(&summary, stdout);

    putchar('\n');
    device_table_print(session->arena, report);
    library_table_print(session->arena, report);
    return OK;
}

Status command_devices(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_list_devices, &report));
    if (session_print_json(session, json_object_get(report, "devices")))
        return OK;
    device_table_print(session->arena, report);
    library_table_print(session->arena, report);
    return OK;
}

Status command_reload(Session *session)
{
    progress_start("reloading");
    TRY(status_from_client(compute_reload(session->client)));
    if (!session_print_json(session, session_keep(session, json_object())))
        puts("reloaded");
    return OK;
}
