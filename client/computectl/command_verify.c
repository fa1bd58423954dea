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
#include "common/file.h"
#include "proto/json_text.h"
#include "proto/parameters.h"

#define REFERENCE "reference"

typedef struct {
    Verification verification;
    NodeChecks fused; /* an ordinary run's outputs, against those of the run that went op by op */
    double threshold;
    const char *device, *against;
    const NodeCheck *first_bad, *bad_output;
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
    return check ? json_c_string(check->tested.name) : json_null();
}

static json_t *check_to_json(Arena *arena, const Report *report, const NodeCheck *check, json_t *object)
{
    json_object_update_new(object,
                           json_pack("{ss so so so ss ss}", "type", dtype_name(check->tested.type), "shape",
                                     shape_to_json(&check->tested), "error_rate",
                                     measure_to_json(check, difference_error_rate(&check->difference)), "mse",
                                     measure_to_json(check, difference_mean_square(&check->difference)),
                                     "verdict", verdict_name(node_check_verdict(check, report->threshold)),
                                     "reason", describe_oddity(arena, check)));
    return object;
}

static json_t *report_to_json(Arena *arena, const Report *report)
{
    json_t *nodes = json_array(), *fused = json_array();
    FOR_EACH (check, report->verification.checks) {
        json_t *place = json_pack("{so si sI}", "node", name_to_json(check), "port", check->port, "order",
                                  (json_int_t)check->order);
        json_array_append_new(nodes, check_to_json(arena, report, check, place));
    }
    FOR_EACH (check, report->fused)
        json_array_append_new(
            fused, check_to_json(arena, report, check, json_pack("{so}", "output", name_to_json(check))));
    return json_pack("{ss ss sf so so so}", "device", report->device, "against", report->against, "threshold",
                     report->threshold, "first_bad", name_to_json(report->first_bad), "nodes", nodes, "fused",
                     fused);
}

/* The last three cells of its row. */
static const char *describe_check(Arena *arena, const Report *report, const NodeCheck *check,
                                  const char *verdict)
{
    Text cells = {.arena = arena};
    tensor_print_type(&cells, &check->tested);
    const char *oddity = describe_oddity(arena, check);
    const char *rate =
        check->is_same_size ? arena_format(arena, "%.2e", difference_error_rate(&check->difference)) : "-";
    text_format(&cells, "\t" TABLE_RIGHT "%s\t%s%s%s%s", rate, verdict, *oddity ? ": " : "", oddity,
                check == report->first_bad ? "  <-- first bad" : "");
    return text_string(&cells);
}

static void print_report(Arena *arena, const Report *report)
{
    Table table = {.arena = arena};
    table_add(&table, "ORDER\tNODE\tPORT\tTYPE\t" TABLE_RIGHT "ERROR RATE\tVERDICT");
    FOR_EACH (check, report->verification.checks) {
        const char *verdict = verdict_name(node_check_verdict(check, report->threshold));
        table_add(&table, TABLE_RIGHT "%" PRId64 "\t%s\t" TABLE_RIGHT "%d\t%s", check->order,
                  printable(arena, check->tested.name, ""), check->port,
                  describe_check(arena, report, check, verdict));
    }
    FOR_EACH (check, report->fused) {
        bool agrees = node_check_verdict(check, report->threshold) == VERDICT_RIGHT;
        table_add(
            &table, "fused\t%s\t" TABLE_RIGHT "-\t%s", printable(arena, check->tested.name, ""),
            describe_check(arena, report, check, agrees ? "same as op by op" : "differs from op by op"));
    }
    table_print(&table, stdout);
    if (!report->first_bad && !report->bad_output)
        printf("every output on %s is right, against %s\n", report->device, report->against);
}

static const NodeCheck *find_bad(NodeChecks checks, double threshold)
{
    FOR_EACH (check, checks)
        if (node_check_verdict(check, threshold) != VERDICT_RIGHT)
            return check;
    return NULL;
}

static Status present(Session *session, Report *report)
{
    report->first_bad = find_bad(report->verification.checks, report->threshold);
    report->bad_output = find_bad(report->fused, report->threshold);
    if (session->arguments.options[OPTION_JSON])
        session_print_json(session, session_keep(session, report_to_json(session->arena, report)));
    else
        print_report(session->arena, report);
    fflush(stdout);
    if (report->first_bad)
        return status_error(STATUS_FAILED_PRECONDITION, "the first bad node on %s, against %s, is \"%s\"",
                            report->device, report->against, report->first_bad->tested.name);
    if (report->bad_output)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "every node is right op by op on %s, but an ordinary run gives another \"%s\". "
                            "Try --guard, or run it with --no-fuse",
                            report->device, report->bad_output->tested.name);
    return OK;
}

/* A dump goes op by op, so it says nothing of the fused kernels that serve requests. */
static Status check_fused(Session *session, const ComputeRequest *request, const ComputeResult *op_by_op,
                          Report *report)
{
    const char *const *options = session->arguments.options;
    if (options[OPTION_NO_FUSE] || options[OPTION_DUMP_ONLY])
        return OK;
    progress_start("compiling and running fused");
    ComputeResult *fused = NULL;
    TRY(status_from_client(compute_run(session->client, request, &fused)));
    Status status = verification_check_outputs(session->arena, fused, op_by_op, &report->fused);
    compute_result_free(fused);
    return status;
}

static Status read_tested(Session *session, ComputeRequest *request, Report *report)
{
    progress_start("compiling and running");
    ComputeResult *result = NULL;
    TRY(dump_read(session, request, 0, (PieceTaker){verification_take_tested, &report->verification},
                  &result));
    report->device = arena_format(session->arena, "%s", compute_result_device(result));
    if (!session->arguments.options[OPTION_PLACE])
        compute_request_set_string(request, "device", report->device);
    Status status = check_fused(session, request, result, report);
    compute_result_free(result);
    return status;
}

/* The truth has none of the choices that are under test. `device` is NULL for the interpreter, which
 * rounds as the tested device should. */
static void make_truthful(ComputeRequest *request, const char *device)
{
    compute_request_set_string(request, "compute_schedule", "");
    compute_request_set_string(request, PLACE_PARAMETER, "");
    if (device) {
        compute_request_set_string(request, "precision", "f32");
        compute_request_set_string(request, "device", device);
        compute_request_set_bool(request, "soft_placement", false);
    }
}

static Status suggest_a_device(Status refusal)
{
    Status advice =
        status_error(status_code(refusal), "%s. Compare it with a second device, by --against DEVICE",
                     status_message(refusal));
    status_free(refusal);
    return advice;
}

static Status read_truth(Session *session, ComputeRequest *request, Report *report)
{
    const char *against = session->arguments.options[OPTION_AGAINST];
    const char *device = against && strcmp(against, REFERENCE) != 0 ? against : NULL;
    make_truthful(request, device);
    progress_start(device ? "comparing" : "interpreting");
    progress_count(0, report->verification.checks.count);
    ComputeResult *result = NULL;
    Status failure = dump_read(session, request, device ? 0 : COMPUTE_DUMP_REFERENCE,
                               (PieceTaker){verification_take_truth, &report->verification}, &result);
    if (!device && status_code(failure) == STATUS_UNIMPLEMENTED)
        return suggest_a_device(failure);
    TRY(failure);
    report->against = device ? arena_format(session->arena, "%s", compute_result_device(result)) : REFERENCE;
    compute_result_free(result);
    return OK;
}

static Status verify(Session *session, const ComputeRequest *request)
{
    Report report = {0};
    TRY(session_misuse(session, difference_parse_threshold(session->arguments.options[OPTION_THRESHOLD],
                                                           &report.threshold)));
    TRY(verification_open(session->arena, &report.verification));
    /* The request was built for this action alone. */
    Status failure = read_tested(session, (ComputeRequest *)request, &report);
    if (!failure)
        failure = read_truth(session, (ComputeRequest *)request, &report);
    file_close(&report.verification.file);
    return failure ? failure : present(session, &report);
}

Status command_verify(Session *session)
{
    return call_perform(session, CALL_WITH_DATA, verify);
}
