#include "client/computectl/training/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "proto/json_text.h"

json_t *report_new(Session *session, const char *output)
{
    return session_keep(session,
                        json_pack("{so s[]}", "output", json_text(output, strlen(output)), "epochs"));
}

void report_start(json_t *report, const json_t *started)
{
    json_object_set(report, "devices", json_object_get(started, "devices"));
    json_object_set(report, "weights", json_object_get(started, "weights"));
    json_object_set(report, "resumed_at_step", json_object_get(started, "steps"));
}

static void add_figures(Text *line, json_t *entry, Totals totals, bool is_test)
{
    const char *prefix = is_test ? "test " : "";
    double loss = totals.loss_sum / (double)totals.rows;
    text_format(line, "  %sloss %#.4g", prefix, loss);
    json_object_set_new(entry, is_test ? "test_loss" : "loss", json_real(loss));
    if (!totals.labels)
        return;
    double accuracy = (double)totals.correct / (double)totals.labels;
    text_format(line, "  %saccuracy %.2f%%", prefix, 100 * accuracy);
    json_object_set_new(entry, is_test ? "test_accuracy" : "accuracy", json_real(accuracy));
}

static void add_entry(json_t *epochs, json_t *entry)
{
    for (size_t count = json_array_size(epochs); count > 0; count--)
        if (field_number(json_array_get(epochs, count - 1), "epoch") >= field_number(entry, "epoch"))
            json_array_remove(epochs, count - 1);
        else
            break;
    json_array_append_new(epochs, entry);
}

void report_epoch(const Session *session, json_t *report, const char *name, const EpochResult *result)
{
    Arena arena = {0};
    Text line = {.arena = &arena};
    double seconds = (double)result->time / SECOND;
    json_t *entry = json_pack("{sI sf sI}", "epoch", (json_int_t)result->number, "seconds", seconds,
                              "skipped_steps", (json_int_t)result->data.skipped);
    add_figures(&line, entry, result->data, false);
    if (result->test.rows)
        add_figures(&line, entry, result->test, true);
    text_format(&line, "  %.2f s", seconds);
    if (result->data.skipped)
        text_format(&line, "  (steps skipped to lower the loss scale: %" PRId64 ")", result->data.skipped);
    add_entry(json_object_get(report, "epochs"), entry);
    FILE *stream = session->arguments.options[OPTION_JSON] ? stderr : stdout;
    fprintf(stream, "%s%s\n", name, text_string(&line));
    fflush(stream);
    arena_free(&arena);
}

void report_finish(const Session *session, const json_t *report)
{
    if (session_print_json(session, report))
        return;
    printf("saved %s: %.0f weights, trained on", field_text(report, "output"),
           field_number(report, "weights"));
    const json_t *device;
    FOR_EACH_JSON (device, report, "devices")
        printf("%s %s", device_index ? "," : "", json_string_value(device));
    printf("\n");
}
