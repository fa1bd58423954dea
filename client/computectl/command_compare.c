/* compare: judges each tensor of one dump by its partner in another, and lists it in one of three reports. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/computectl/commands.h"
#include "client/computectl/difference.h"
#include "client/computectl/dump_pairs.h"
#include "client/computectl/number_file.h"
#include "client/computectl/printable.h"
#include "client/computectl/progress.h"
#include "client/computectl/table.h"
#include "common/file.h"
#include "proto/json_text.h"

enum { REPORT_VERSION = 1 };

static const char *const REPORT_NAMES[VERDICT_COUNT] = {"output_right.txt", "output_wrong.txt",
                                                        "output_abnormal.txt"};

typedef struct {
    const DumpPair *pair;
    Verdict verdict;
    double error_rate, mean_square; /* NaN if it is abnormal */
    bool is_same_size;
    const char *reason; /* why it is abnormal, or NULL */
} Finding;

typedef LIST(Finding) Findings;

typedef struct {
    Session *session;
    double threshold;
    Findings findings; /* in the order that the nodes ran */
    int counts[VERDICT_COUNT];
    const char *reports[VERDICT_COUNT]; /* paths */
} Comparison;

/* ---- One pair ---- */

static bool is_paired(const DumpPair *pair)
{
    return pair->paths[SIDE_TRUTH] && pair->paths[SIDE_TEST];
}

/* Reads both to their ends. */
static Difference measure(NumberFile *truth_file, NumberFile *test_file)
{
    Difference difference = {0};
    double truth = 0, test = 0;
    while (number_file_next(truth_file, &truth) && number_file_next(test_file, &test)) {
        if (truth_file->is_npy && !test_file->is_npy)
            test = number_file_align(truth_file, truth, test);
        if (test_file->is_npy && !truth_file->is_npy)
            truth = number_file_align(test_file, test, truth);
        difference_add(&difference, truth, test);
    }
    while (number_file_next(truth_file, &truth) || number_file_next(test_file, &test))
        continue;
    return difference;
}

static const char *find_abnormality(Arena *arena, const NumberFile *truth, const NumberFile *test,
                                    const Difference *difference)
{
    if (truth->problem)
        return arena_format(arena, "the truth file: %s", truth->problem);
    if (test->problem)
        return arena_format(arena, "the test file: %s", test->problem);
    if (truth->count != test->count)
        return arena_format(arena, "the truth's length is %" PRId64 ", but the test's is %" PRId64,
                            truth->count, test->count);
    if (difference->abnormal)
        return arena_format(arena, "element %" PRId64 " is %g, but the truth is %g",
                            difference->first_abnormal.index, difference->first_abnormal.test,
                            difference->first_abnormal.truth);
    return NULL;
}

static Finding judge(Arena *arena, const DumpPair *pair, double threshold)
{
    Finding finding = {.pair = pair, .verdict = VERDICT_ABNORMAL, .error_rate = NAN, .mean_square = NAN};
    if (!is_paired(pair)) {
        finding.reason = pair->paths[SIDE_TRUTH] ? "only the truth has it" : "only the test has it";
        return finding;
    }
    Arena scratch = {0};
    NumberFile truth = number_file_open(&scratch, pair->paths[SIDE_TRUTH]);
    NumberFile test = number_file_open(&scratch, pair->paths[SIDE_TEST]);
    Difference difference = measure(&truth, &test);
    finding.is_same_size = truth.stream && test.stream && truth.count == test.count;
    finding.reason = find_abnormality(arena, &truth, &test, &difference);
    if (!finding.reason) {
        finding.verdict = difference_verdict(&difference, threshold);
        finding.error_rate = difference_error_rate(&difference);
        finding.mean_square = difference_mean_square(&difference);
    }
    number_file_close(&truth);
    number_file_close(&test);
    arena_free(&scratch);
    return finding;
}

/* ---- The reports ---- */

/* The reports may have been written among a dump's files. */
static bool is_report(const char *name)
{
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (!strcmp(name, REPORT_NAMES[verdict]))
            return true;
    return false;
}

static void write_finding(Arena *arena, FILE *report, const Finding *finding)
{
    const DumpPair *pair = finding->pair;
    const char *truth = pair->paths[SIDE_TRUTH], *test = pair->paths[SIDE_TEST];
    fprintf(report, "truth_file: %s\ttest_file: %s\ttensor_name: %s\t",
            truth ? printable(arena, truth, "") : "-", test ? printable(arena, test, "") : "-",
            printable(arena, pair->tensor, ""));
    fprintf(report, "iteration: %d\terror_rate: %.9g\tmse: %.9g\tis_same_size: %s\t", pair->iteration,
            finding->error_rate, finding->mean_square, finding->is_same_size ? "true" : "false");
    if (finding->reason)
        fprintf(report, "reason: %s\t", printable(arena, finding->reason, ""));
    fprintf(report, "version: %d\n", REPORT_VERSION);
}

static Status write_report(const Comparison *comparison, Verdict verdict)
{
    const char *path = comparison->reports[verdict];
    FILE *report = fopen(path, "we");
    if (!report)
        return status_from_errno(errno, "cannot write %s", path);
    FOR_EACH (finding, comparison->findings)
        if (finding->verdict == verdict)
            write_finding(comparison->session->arena, report, finding);
    bool failed = ferror(report);
    return fclose(report) || failed ? status_from_errno(errno, "cannot write %s", path) : OK;
}

static Status write_reports(const Comparison *comparison)
{
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        TRY(write_report(comparison, verdict));
    return OK;
}

/* They start empty, so that a folder that cannot take them is found before the long part. */
static Status start_reports(Comparison *comparison, const char *folder)
{
    if (folder)
        TRY(file_make_folders(folder, 0777));
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        comparison->reports[verdict] =
            folder ? arena_format(comparison->session->arena, "%s/%s", folder, REPORT_NAMES[verdict])
                   : REPORT_NAMES[verdict];
    return write_reports(comparison);
}

/* ---- The summary ---- */

/* Tools differ in what they dump, so a file with no partner is named only if no pair went wrong. */
static const Finding *first_bad(Findings findings)
{
    const Finding *unpaired = NULL;
    FOR_EACH (finding, findings) {
        if (finding->verdict != VERDICT_RIGHT && is_paired(finding->pair))
            return finding;
        if (finding->verdict != VERDICT_RIGHT && !unpaired)
            unpaired = finding;
    }
    return unpaired;
}

static json_t *summary_to_json(const Comparison *comparison, const Finding *bad)
{
    json_t *summary = json_object();
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        json_object_set_new(summary, verdict_name(verdict), json_integer(comparison->counts[verdict]));
    if (bad) /* JSON has no NaN or infinity, so those become null */
        json_object_set_new(summary, "first_bad",
                            json_pack("{so so si ss so? so*}", "node", json_c_string(bad->pair->node),
                                      "tensor_name", json_c_string(bad->pair->tensor), "iteration",
                                      bad->pair->iteration, "verdict", verdict_name(bad->verdict),
                                      "error_rate", json_real(bad->error_rate), "reason",
                                      json_c_string(bad->reason)));
    return session_keep(comparison->session, summary);
}

static void print_summary(const Comparison *comparison, const Finding *bad)
{
    Arena *arena = comparison->session->arena;
    Table table = {.arena = arena};
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        table_add(&table, "%s\t" TABLE_RIGHT "%d\t%s", verdict_name(verdict), comparison->counts[verdict],
                  comparison->reports[verdict]);
    table_print(&table, stdout);
    if (!bad)
        return;
    const char *reason = bad->reason ? bad->reason
                                     : arena_format(arena, "its error rate is %.6g, over %g", bad->error_rate,
                                                    comparison->threshold);
    const char *line = arena_format(arena, "first bad node: %s (%s, iteration %d): %s", bad->pair->node,
                                    bad->pair->tensor, bad->pair->iteration, reason);
    puts(printable(arena, line, ""));
}

static Status present(const Comparison *comparison)
{
    const Finding *bad = first_bad(comparison->findings);
    if (!session_print_json(comparison->session, summary_to_json(comparison, bad)))
        print_summary(comparison, bad);
    if (!bad)
        return OK;
    fflush(stdout); /* so that the verdict comes last in a log of both streams */
    int count = comparison->findings.count;
    return status_error(STATUS_FAILED_PRECONDITION, "the dumps differ in %d of %d tensors",
                        count - comparison->counts[VERDICT_RIGHT], count);
}

Status command_compare(Session *session)
{
    const char *const *options = session->arguments.options;
    const char *folders[SIDE_COUNT] = {options[OPTION_TRUTH_DIR], options[OPTION_TEST_DIR]};
    if (!folders[SIDE_TRUTH] || !folders[SIDE_TEST])
        return session_misuse(session, status_error(STATUS_INVALID_ARGUMENT,
                                                    "compare needs --truth_value_dir and --test_value_dir"));
    Comparison comparison = {.session = session};
    TRY(session_misuse(session,
                       difference_parse_threshold(options[OPTION_THRESHOLD], &comparison.threshold)));
    DumpPairs pairs;
    TRY(dump_pairs_find(session->arena, folders, is_report, &pairs));
    TRY(start_reports(&comparison, options[OPTION_OUTPUT]));

    progress_start("comparing");
    FOR_EACH (pair, pairs) {
        Finding finding = judge(session->arena, pair, comparison.threshold);
        comparison.counts[finding.verdict]++;
        LIST_PUSH(session->arena, comparison.findings, finding);
    }
    progress_stop();
    TRY(write_reports(&comparison));
    return present(&comparison);
}
