#include "client/computectl/device_tables.h"

#include "client/computectl/table.h"
#include "common/text.h"

typedef struct {
    const json_t *library;
    Text users;
} LibraryRow;

typedef LIST(LibraryRow) LibraryRows;

static const char *or_dash(const char *text)
{
    return *text ? text : "-";
}

static const char *describe_state(Arena *arena, const json_t *device)
{
    const char *description = field_text(device, "description"), *reason = field_text(device, "reason");
    return arena_format(arena, "%s%s%s", description, *description && *reason ? ": " : "", reason);
}

void device_table_print(Arena *arena, const json_t *report)
{
    const json_t *device;
    bool has_uuids = false;
    FOR_EACH_JSON (device, report, "devices")
        has_uuids |= *field_text(device, "uuid") != '\0';

    Table table = {.arena = arena};
    table_add(&table, "NAME\tSTATE\tMEMORY\tPID\t%sDESCRIPTION", has_uuids ? "UUID\t" : "");
    FOR_EACH_JSON (device, report, "devices") {
        double pid = field_number(device, "pid");
        table_add(&table, "%s\t%s\t%s of %s\t%s\t%s%s", field_text(device, "name"),
                  field_text(device, "state"), format_bytes(arena, field_number(device, "memory_used")),
                  format_bytes(arena, field_number(device, "memory_total")),
                  pid > 0 ? arena_format(arena, "%.0f", pid) : "-",
                  has_uuids ? arena_format(arena, "%s\t", or_dash(field_text(device, "uuid"))) : "",
                  describe_state(arena, device));
    }
    table_print(&table, stdout);
}

/* Cards mostly share their libraries, and then share a row. */
static void add_library(Arena *arena, LibraryRows *rows, const json_t *library, const char *user)
{
    FOR_EACH (row, *rows)
        if (json_equal(row->library, library)) {
            text_format(&row->users, ", %s", user);
            return;
        }
    LibraryRow row = {library, {.arena = arena}};
    text_format(&row.users, "%s", user);
    LIST_PUSH(arena, *rows, row);
}

void library_table_print(Arena *arena, const json_t *report)
{
    LibraryRows rows = {0};
    const json_t *device, *library;
    FOR_EACH_JSON (library, report, "libraries")
        add_library(arena, &rows, library, "computed");
    FOR_EACH_JSON (device, report, "devices")
        FOR_EACH_JSON (library, device, "libraries")
            add_library(arena, &rows, library, field_text(device, "name"));
    if (rows.count == 0)
        return;

    Table table = {.arena = arena};
    table_add(&table, "LIBRARY\tBUILT AGAINST\tLOADED\tUSED BY");
    FOR_EACH (row, rows)
        table_add(&table, "%s\t%s\t%s\t%s", field_text(row->library, "name"),
                  or_dash(field_text(row->library, "built_against")),
                  or_dash(field_text(row->library, "loaded")), text_string(&row->users));
    putchar('\n');
    table_print(&table, stdout);
}
