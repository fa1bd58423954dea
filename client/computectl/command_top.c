/* top: the devices, and who uses them. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/computectl/commands.h"
#include "client/computectl/printable.h"
#include "client/computectl/table.h"
#include "client/computectl/terminal.h"
#include "common/clock.h"

#define REFRESH_PERIOD SECOND

typedef struct {
    json_t *report; /* has "devices" and "clients"; NULL for no sample */
    int64_t taken_at;
} Sample;

static Status take_sample(Session *session, Sample *out_sample)
{
    json_t *devices = NULL, *clients = NULL;
    TRY(session_fetch(session, compute_list_devices, &devices));
    TRY(session_fetch(session, compute_list_clients, &clients));
    json_object_update(devices, clients);
    *out_sample = (Sample){devices, clock_now()};
    return OK;
}

/* NULL if the list has none of that name. */
static const json_t *find_named(const json_t *object, const char *list, const char *name)
{
    const json_t *item;
    FOR_EACH_JSON (item, object, list)
        if (!strcmp(field_text(item, "name"), name))
            break;
    return item;
}

/* The part of the last `seconds` by which a count of seconds has grown. With no earlier sample they are 0. */
static const char *format_load(Arena *arena, const json_t *now, const json_t *before, const char *field,
                               double seconds)
{
    if (seconds <= 0)
        return "-";
    double part = (field_number(now, field) - field_number(before, field)) / seconds;
    return arena_format(arena, "%.0f%%", 100 * (part < 0 ? 0 : part > 1 ? 1 : part));
}

static void add_devices(Table *table, const json_t *report, const json_t *earlier, double seconds)
{
    Arena *arena = table->arena;
    table_add(table, "DEVICE\tSTATE\t" TABLE_RIGHT "BUSY\tMEMORY\t" TABLE_RIGHT "OUTSIDE\tDESCRIPTION");
    const json_t *device;
    FOR_EACH_JSON (device, report, "devices") {
        const char *name = field_text(device, "name");
        table_add(table, "%s\t%s\t" TABLE_RIGHT "%s\t%s of %s\t" TABLE_RIGHT "%s\t%s", name,
                  field_text(device, "state"),
                  format_load(arena, device, find_named(earlier, "devices", name), "busy_seconds", seconds),
                  format_bytes(arena, field_number(device, "memory_used")),
                  format_bytes(arena, field_number(device, "memory_total")),
                  json_object_get(device, "memory_outside")
                      ? format_bytes(arena, field_number(device, "memory_outside"))
                      : "-",
                  field_text(device, "description"));
    }
}

static void add_users(Table *table, const char *device, const json_t *report, const json_t *earlier,
                      double seconds)
{
    Arena *arena = table->arena;
    const json_t *client;
    FOR_EACH_JSON (client, report, "clients") {
        const char *name = field_text(client, "name");
        const json_t *use = find_named(client, "devices", device);
        const json_t *before = find_named(find_named(earlier, "clients", name), "devices", device);
        if (field_number(use, "device_seconds") > 0 || field_number(use, "memory_used") > 0 ||
            field_number(use, "queued") > 0)
            table_add(table,
                      "%s\t%s\t" TABLE_RIGHT "%s\t" TABLE_RIGHT "%.3f\t" TABLE_RIGHT "%s\t" TABLE_RIGHT
                      "%.0f\t" TABLE_RIGHT "%.0f",
                      device, name, format_load(arena, use, before, "device_seconds", seconds),
                      field_number(use, "device_seconds"),
                      format_bytes(arena, field_number(use, "memory_used")), field_number(use, "requests"),
                      field_number(use, "queued"));
    }
}

static void print_sample(Sample sample, Sample earlier, FILE *stream)
{
    Arena arena = {0};
    double seconds = earlier.report ? (double)(sample.taken_at - earlier.taken_at) / SECOND : 0;
    Table devices = {.arena = &arena}, users = {.arena = &arena};
    add_devices(&devices, sample.report, earlier.report, seconds);
    table_add(&users, "DEVICE\tCLIENT\t" TABLE_RIGHT "SHARE\t" TABLE_RIGHT "SECONDS\t" TABLE_RIGHT
                      "MEMORY\t" TABLE_RIGHT "REQUESTS\t" TABLE_RIGHT "QUEUED");
    const json_t *device;
    FOR_EACH_JSON (device, sample.report, "devices")
        add_users(&users, field_text(device, "name"), sample.report, earlier.report, seconds);
    table_print(&devices, stream);
    fputc('\n', stream);
    table_print(&users, stream);
    arena_free(&arena);
}

static void show_sample(const Session *session, Sample sample, Sample earlier)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return;
    fprintf(stream, "computed at %s; q quits\n\n", compute_client_address(session->client));
    print_sample(sample, earlier, stream);
    fclose(stream);
    terminal_show(text);
    free(text);
}

/* A daemon that restarts does not end the view. Consumes `failure`, unless it gives it back. */
static Status show_absence(Status failure)
{
    if (status_code(failure) != STATUS_UNAVAILABLE)
        return failure;
    Arena arena = {0};
    terminal_show(printable(&arena, status_message(failure), ""));
    arena_free(&arena);
    status_free(failure);
    return OK;
}

static Status watch(Session *session, Sample latest)
{
    show_sample(session, latest, (Sample){0});
    while (terminal_wait(REFRESH_PERIOD)) {
        Sample earlier = latest;
        json_incref(earlier.report);
        json_array_clear(session->kept);
        session_keep(session, earlier.report);
        latest = (Sample){0};
        Status failure = take_sample(session, &latest);
        if (failure)
            TRY(show_absence(failure));
        else
            show_sample(session, latest, earlier);
    }
    return OK;
}

Status command_top(Session *session)
{
    Sample sample;
    TRY(take_sample(session, &sample));
    if (session_print_json(session, sample.report))
        return OK;
    const char *kind = getenv("TERM");
    if (!isatty(STDOUT_FILENO) || (kind && !strcmp(kind, "dumb"))) {
        print_sample(sample, (Sample){0}, stdout);
        return OK;
    }
    terminal_borrow();
    Status status = watch(session, sample);
    terminal_give_back();
    return status;
}
