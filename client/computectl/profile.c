#include "client/computectl/profile.h"

#include <errno.h>
#include <string.h>

#include "client/computectl/printable.h"
#include "client/computectl/table.h"
#include "common/file.h"
#include "common/text.h"

enum { WIDEST_NODES = 60 };

/* ---- The table ---- */

static const char *node_at(const json_t *nodes, size_t place)
{
    const char *name = json_string_value(json_array_get(nodes, place));
    return name ? name : "";
}

/* Exporters name a node by its module's path. A path that the node before had too is left out. */
static const char *list_nodes(Arena *arena, const json_t *launch)
{
    const json_t *nodes = json_object_get(launch, "nodes");
    Text text = {.arena = arena};
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *name = node_at(nodes, i), *slash = strrchr(name, '/');
        if (i && slash && strncmp(name, node_at(nodes, i - 1), (size_t)(slash + 1 - name)) == 0)
            name = slash + 1;
        if (i && text.length + strlen(name) > WIDEST_NODES) {
            text_format(&text, " and %zu more", json_array_size(nodes) - i);
            break;
        }
        text_format(&text, "%s%s", i ? ", " : "", name);
    }
    return text_string(&text);
}

static const char *format_rate(Arena *arena, double rate)
{
    return rate > 0 ? arena_format(arena, "%.1f", rate) : "-";
}

static const char *format_limit(Arena *arena, const json_t *launch)
{
    const char *bound = field_text(launch, "bound_by");
    bool in_cache = json_is_true(json_object_get(launch, "in_cache"));
    if (!*bound)
        return in_cache ? "     in cache" : "   -";
    return arena_format(arena, "%3.0f%% of %s%s", 100 * field_number(launch, "fraction_of_limit"), bound,
                        in_cache ? ", in cache" : "");
}

/* Only a function in parts or on several devices needs these said. */
static const char *format_place(Arena *arena, const json_t *report, const json_t *launch)
{
    Text text = {.arena = arena};
    if (field_number(launch, "calls") > 1)
        text_format(&text, " x%.0f", field_number(launch, "calls"));
    if (strcmp(field_text(launch, "device"), field_text(report, "device")) != 0)
        text_format(&text, " on %s", field_text(launch, "device"));
    return text_string(&text);
}

static void print_limits(Arena *arena, const json_t *report)
{
    const json_t *limits;
    FOR_EACH_JSON (limits, report, "limits")
        if (field_number(limits, "gflops") > 0)
            printf("limits of %s: arithmetic %.1f GFLOP/s, memory %.1f GB/s\n", field_text(limits, "device"),
                   field_number(limits, "gflops"), field_number(limits, "gb_per_second"));
    if (*field_text(report, "why_no_limits"))
        printf("%s\n", printable(arena, field_text(report, "why_no_limits"), ""));
}

void profile_print(Arena *arena, const json_t *report)
{
    Table table = {.arena = arena};
    table_add(&table, TABLE_RIGHT "LAUNCH\t" TABLE_RIGHT "MS\t" TABLE_RIGHT "SHARE\t" TABLE_RIGHT
                                  "GFLOP/S\t" TABLE_RIGHT "GB/S\tLIMIT\tNODES\tSTAGE");
    double time = 0, operations = 0, bytes = 0;
    int number = 0;
    const json_t *launch;
    FOR_EACH_JSON (launch, report, "profile") {
        table_add(&table,
                  TABLE_RIGHT "%d%s\t" TABLE_RIGHT "%.4f\t" TABLE_RIGHT "%.1f%%\t" TABLE_RIGHT
                              "%s\t" TABLE_RIGHT "%s\t%s\t%s\t%s",
                  number++, format_place(arena, report, launch), field_number(launch, "median_ms"),
                  100 * field_number(launch, "share"), format_rate(arena, field_number(launch, "gflops")),
                  format_rate(arena, field_number(launch, "gb_per_second")), format_limit(arena, launch),
                  printable(arena, list_nodes(arena, launch), ""),
                  printable(arena, field_text(launch, "stage"), ""));
        time += field_number(launch, "median_ms");
        operations += field_number(launch, "operations");
        bytes += field_number(launch, "bytes");
    }
    double per_nanosecond = time > 0 ? 1e-6 / time : 0;
    table_add(&table, TABLE_RIGHT "all\t" TABLE_RIGHT "%.4f\t\t" TABLE_RIGHT "%s\t" TABLE_RIGHT "%s", time,
              format_rate(arena, operations * per_nanosecond), format_rate(arena, bytes * per_nanosecond));
    table_print(&table, stdout);
    print_limits(arena, report);
}

/* ---- The trace ---- */

/* Each device is a thread, numbered from 1. */
static int track_of(const json_t *report, const char *device)
{
    int track = 1;
    const json_t *limits;
    FOR_EACH_JSON (limits, report, "limits") {
        if (strcmp(field_text(limits, "device"), device) == 0)
            break;
        track++;
    }
    return track;
}

/* The launches' median times, end to end. The format counts microseconds. */
static json_t *make_events(const json_t *report)
{
    json_t *events = json_array();
    const json_t *limits, *launch;
    FOR_EACH_JSON (limits, report, "limits") {
        const char *device = field_text(limits, "device");
        json_array_append_new(events,
                              json_pack("{ss ss si si s{ss}}", "name", "thread_name", "ph", "M", "pid", 1,
                                        "tid", track_of(report, device), "args", "name", device));
    }
    double start = 0;
    FOR_EACH_JSON (launch, report, "profile") {
        double duration = 1e3 * field_number(launch, "median_ms");
        json_array_append_new(events,
                              json_pack("{ss ss ss si si sf sf sO}", "name", field_text(launch, "stage"),
                                        "cat", "kernel", "ph", "X", "pid", 1, "tid",
                                        track_of(report, field_text(launch, "device")), "ts", start, "dur",
                                        duration, "args", launch));
        start += duration;
    }
    return events;
}

Status profile_write_trace(Session *session, const json_t *report, const char *path)
{
    json_t *trace = session_keep(session, json_pack("{so}", "traceEvents", make_events(report)));
    if (json_dump_file(trace, path, JSON_COMPACT | JSON_REAL_PRECISION(12)) != 0)
        return status_from_errno(errno, "--trace: cannot write %s", path);
    return OK;
}
