/* status, devices, cache and reload. */
#include <string.h>
#include <time.h>

#include "client/computectl/commands.h"
#include "client/computectl/device_tables.h"
#include "client/computectl/progress.h"
#include "client/computectl/table.h"

enum { KEY_DIGITS_SHOWN = 16 };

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

static Status list_cache(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_list_cache, &report));
    if (session_print_json(session, report))
        return OK;
    Arena *arena = session->arena;
    Table table = {.arena = arena};
    table_add(&table, "KEY\t" TABLE_RIGHT "SIZE\tLAST USED");
    const json_t *kernel;
    FOR_EACH_JSON (kernel, report, "kernels")
        table_add(&table, "%.*s\t" TABLE_RIGHT "%s\t%s ago", KEY_DIGITS_SHOWN, field_text(kernel, "key"),
                  format_bytes(arena, field_number(kernel, "bytes")),
                  format_duration(arena, (double)time(NULL) - field_number(kernel, "last_used")));
    table_print(&table, stdout);
    printf("kernels: %zu, in %s of %s; plans in memory: %.0f\n",
           json_array_size(json_object_get(report, "kernels")),
           format_bytes(arena, field_number(report, "total_bytes")),
           format_bytes(arena, field_number(report, "max_bytes")), field_number(report, "plans"));
    return OK;
}

static Status clear_cache(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_clear_cache, &report));
    if (!session_print_json(session, report))
        printf("kernels removed: %.0f, in %s\n", field_number(report, "kernels_removed"),
               format_bytes(session->arena, field_number(report, "bytes_removed")));
    return OK;
}

Status command_cache(Session *session)
{
    const char *action = session->arguments.operands.items[0];
    if (!strcmp(action, "list"))
        return list_cache(session);
    if (!strcmp(action, "clear"))
        return clear_cache(session);
    return session_misuse(
        session, status_error(STATUS_INVALID_ARGUMENT, "cache needs list or clear, got \"%s\"", action));
}

Status command_reload(Session *session)
{
    progress_start("reloading");
    TRY(status_from_client(compute_reload(session->client)));
    if (!session_print_json(session, session_keep(session, json_object())))
        puts("reloaded");
    return OK;
}
