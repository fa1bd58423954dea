#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/computectl/call.h"
#include "client/computectl/commands.h"
#include "client/computectl/outputs.h"
#include "client/computectl/printable.h"
#include "client/computectl/progress.h"
#include "client/computectl/table.h"
#include "client/computectl/verification.h"
#include "client/json_text.h"
#include "common/file.h"
#include "proto/parameters.h"

#define REFERENCE "reference"

typedef struct {
    Verification verification;
    double threshold;
    const char *device, *against;
    const NodeCheck *first_bad;
} Report;

/* Empty unless the check is abnormal. */
static const char *describe_oddity(Arena *arena, const NodeCheck *check)
{
    const Difference *difference = &check->difference;
    if (!check->is_same_size)
        return check->is_paired ? "the truth has another size" : "the truth has no such output";
    if (difference->abnormal == 0)
        return "";
    return arena_format(arena, "element %" PRId64 " is %g, and should be %g",
                        difference->first_abnormal.index, difference->first_abnormal.test,
                        difference->first_abnormal.truth);
}

static json_t *measure_to_json(const NodeCheck *check, double measure)
{
    return check->is_same_size && isfinite(measure) ? json_real(measure) : json_null();
}

static json_t *name_to_json(const NodeCheck *check)
{
    return check ? json_text(check->tested.name, strlen(check->tested.name)) : json_null();
}

static json_t *report_to_json(Arena *arena, const Report *report)
{
    json_t *nodes = json_array();
    FOR_EACH (check, report->verification.checks)
        json_array_append_new(
            nodes, json_pack("{so si sI ss so so so ss ss}", "node", name_to_json(check), "port", check->port,
                             "order", (json_int_t)check->order, "type", dtype_name(check->tested.type),
                             "shape", shape_to_json(&check->tested), "error_rate",
                             measure_to_json(check, difference_error_rate(&check->difference)), "mse",
                             measure_to_json(check, difference_mean_square(&check->difference)), "verdict",
                             verdict_name(node_check_verdict(check, report->threshold)), "reason",
                             describe_oddity(arena, check)));
    return json_pack("{ss ss sf so so}", "device", report->device, "against", report->against, "threshold",
                     report->threshold, "first_bad", name_to_json(report->first_bad), "nodes", nodes);
}

static void add_row(Table *table, const Report *report, const NodeCheck *check)
{
    Text type = {.arena = table->arena};
    tensor_print_type(&type, &check->tested);
    const char *oddity = describe_oddity(table->arena, check);
    const char *rate = check->is_same_size
                           ? arena_format(table->arena, "%.2e", difference_error_rate(&check->difference))
                           : "-";
    table_add(table, TABLE_RIGHT "%" PRId64 "\t%s\t" TABLE_RIGHT "%d\t%s\t" TABLE_RIGHT "%s\t%s%s%s%s",
              check->order, printable(table->arena, check->tested.name, ""), check->port, text_string(&type),
              rate, verdict_name(node_check_verdict(check, report->threshold)), *oddity ? ": " : "", oddity,
              check == report->first_bad ? "  <-- first bad" : "");
}

static void print_report(Arena *arena, const Report *report)
{
    Table table = {.arena = arena};
    table_add(&table, "ORDER\tNODE\tPORT\tTYPE\t" TABLE_RIGHT "ERROR RATE\tVERDICT");
    FOR_EACH (check, report->verification.checks)
        add_row(&table, report, check);
    table_print(&table, stdout);
    if (!report->first_bad)
        printf("every output on %s is right, against %s\n", report->device, report->against);
}

static Status present(Session *session, Report *report)
{
    FOR_EACH (check, report->verification.checks)
        if (!report->first_bad && node_check_verdict(check, report->threshold) != VERDICT_RIGHT)
            report->first_bad = check;
    if (session->arguments.options[OPTION_JSON])
        session_print_json(session, session_keep(session, report_to_json(session->arena, report)));
    else
        print_report(session->arena, report);
    if (!report->first_bad)
        return OK;
    fflush(stdout);
    return status_error(STATUS_FAILED_PRECONDITION, "the first bad node on %s, against %s, is \"%s\"",
                        report->device, report->against, report->first_bad->tested.name);
}

static Status read_side(Session *session, const ComputeRequest *request, unsigned flags, PieceTaker taker,
                        const char **out_device)
{
    ComputeResult *result = NULL;
    TRY(dump_read(session, request, flags, taker, &result));
    *out_device = flags ? REFERENCE : arena_format(session->arena, "%s", compute_result_device(result));
    compute_result_free(result);
    return OK;
}

/* The truth has none of the choices that are under test. `device` is NULL for the interpreter. */
static void make_truthful(ComputeRequest *request, const char *device)
{
    compute_request_set_string(request, "precision", "f32");
    compute_request_set_string(request, "compute_schedule", "");
    compute_request_set_string(request, PLACE_PARAMETER, "");
    if (device) {
        compute_request_set_string(request, "device", device);
        compute_request_set_bool(request, "soft_placement", false);
    }
}

static Status read_both_sides(Session *session, ComputeRequest *request, Report *report)
{
    progress_start("compiling and running");
    TRY(read_side(session, request, 0, (PieceTaker){verification_take_tested, &report->verification},
                  &report->device));
    const char *against = session->arguments.options[OPTION_AGAINST];
    const char *device = against && strcmp(against, REFERENCE) != 0 ? against : NULL;
    make_truthful(request, device);
    progress_start(device ? "comparing" : "interpreting");
    progress_count(0, report->verification.checks.count);
    Status failure =
        read_side(session, request, device ? 0 : COMPUTE_DUMP_REFERENCE,
                  (PieceTaker){verification_take_truth, &report->verification}, &report->against);
    if (!device && status_code(failure) == STATUS_UNIMPLEMENTED)
        return status_context(failure, "compare it with a second device, by --against DEVICE");
    return failure;
}

static Status verify(Session *session, const ComputeRequest *request)
{
    Report report = {0};
    TRY(session_misuse(session, difference_parse_threshold(session->arguments.options[OPTION_THRESHOLD],
                                                           &report.threshold)));
    TRY(verification_open(session->arena, &report.verification));
    /* The request was built for this action alone. */
    Status failure = read_both_sides(session, (ComputeRequest *)request, &report);
    file_close(&report.verification.file);
    return failure ? failure : present(session, &report);
}

Status command_verify(Session *session)
{
    return call_perform(session, CALL_WITH_DATA, verify);
}
