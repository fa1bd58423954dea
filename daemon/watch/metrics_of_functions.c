/* Triton's counters have no "_total", and some end in "_count". Prometheus's checks pass those only as
 * untyped.
 */
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "daemon/service/methods.h"
#include "daemon/watch/metrics.h"

enum { MAX_FUNCTIONS = 1000 };

typedef struct {
    const Client *owner; /* NULL for a public one */
    const char *name, *version;
    const FunctionStatistics *statistics;
    const char *labels;
    int pending;
} Row;

typedef struct {
    LIST(Row) shown;
    int left_out;
} Rows;

/* ---- Which functions are shown ---- */

static void add_row(const Scrape *scrape, const Listing *listing, Rows *rows)
{
    if (!listing->function || listing->origin == ORIGIN_TEMPORARY)
        return;
    const FunctionStatistics *statistics = &listing->function->statistics;
    if (listing->origin != ORIGIN_MODEL_DIR && statistics->success.count + statistics->fail.count == 0)
        return;
    if (rows->shown.count == MAX_FUNCTIONS) {
        rows->left_out++;
        return;
    }
    Row row = {listing->owner, listing->name, listing->file.version, .statistics = statistics};
    row.labels = exposition_label(scrape->out, "", "model", row.name);
    row.labels = exposition_label(scrape->out, row.labels, "version", row.version);
    if (row.owner)
        row.labels = exposition_label(scrape->out, row.labels, "owner", row.owner->name);
    LIST_PUSH(scrape->arena, rows->shown, row);
}

/* Public ones come first, so that no number of uploads can crowd them out. */
static Rows list_rows(const Scrape *scrape)
{
    const Registry *registry = &scrape->daemon->registry;
    Rows rows = {0};
    ListingList seen =
        registry_list(scrape->arena, registry, scrape->sees_all ? NOBODY : scrape->client, LIST_READY);
    FOR_EACH (listing, seen)
        if (listing_is_public(*listing))
            add_row(scrape, *listing, &rows);
    FOR_EACH (shelf, registry->shelves) {
        if (!scrape->sees_all && (*shelf)->owner != scrape->client)
            continue;
        for (const Listing *upload = TAILQ_FIRST(&(*shelf)->listings); upload;
             upload = TAILQ_NEXT(upload, link))
            add_row(scrape, upload, &rows);
    }
    return rows;
}

static int compare_functions(const void *left, const void *right)
{
    const Row *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->owner ? a->owner->name : "", b->owner ? b->owner->name : "");
}

static int compare_versions(const void *a, const void *b)
{
    int order = compare_functions(a, b);
    return order ? order : strverscmp(((const Row *)a)->version, ((const Row *)b)->version);
}

static bool is_pending(const Caller *caller)
{
    JobState state = caller->run ? caller->run->job.state : JOB_IDLE;
    return caller->function && rpc_call_method(caller->call)->handle == handle_model_infer &&
           state != JOB_RUNNING && state != JOB_PAUSED;
}

/* A call is known by its function's name alone, so it counts for the highest version. */
static void count_pending(const Scrape *scrape, Row *rows, size_t count)
{
    qsort(rows, count, sizeof *rows, compare_versions);
    for (const Caller *caller = TAILQ_FIRST(&scrape->daemon->clients.calls); caller;
         caller = TAILQ_NEXT(caller, link)) {
        if (!is_pending(caller) || !scrape_shows_client(scrape, caller->client))
            continue;
        Row key = {caller->is_public_function ? NULL : caller->client, .name = caller->function};
        Row *row = bsearch(&key, rows, count, sizeof *rows, compare_functions);
        while (row && row + 1 < rows + count && compare_functions(row + 1, &key) == 0)
            row++;
        if (row)
            row->pending++;
    }
}

/* ---- Their families ---- */

static double count_executions(const FunctionStatistics *statistics)
{
    uint64_t count = 0;
    for (int size = 1; size <= MAX_BATCH_REQUESTS; size++)
        count += statistics->executions[size].infer.count;
    return (double)count;
}

static void write_counts(Exposition *out, const Rows *rows)
{
    static const char *const reasons[FAILURE_REASON_COUNT] = {[FAILED_REJECTED] = "REJECTED",
                                                              [FAILED_CANCELLED] = "CANCELED",
                                                              [FAILED_BACKEND] = "BACKEND",
                                                              [FAILED_OTHER] = "OTHER"};
    exposition_family(out, "nv_inference_request_success", "untyped", "Requests that succeeded.");
    FOR_EACH (row, rows->shown)
        exposition_sample(out, row->labels, (double)row->statistics->success.count);
    exposition_family(out, "nv_inference_request_failure", "untyped", "Requests that failed.");
    FOR_EACH (row, rows->shown)
        for (int i = 0; i < FAILURE_REASON_COUNT; i++)
            exposition_sample(out, exposition_label(out, row->labels, "reason", reasons[i]),
                              (double)row->statistics->failures[i]);
    exposition_family(out, "nv_inference_count", "untyped", "Rows that were answered.");
    FOR_EACH (row, rows->shown)
        exposition_sample(out, row->labels, (double)row->statistics->rows);
    exposition_family(out, "nv_inference_exec_count", "untyped", "Runs, of which a batch is one.");
    FOR_EACH (row, rows->shown)
        exposition_sample(out, row->labels, count_executions(row->statistics));
    exposition_family(out, "nv_inference_pending_request_count", "untyped",
                      "Requests that have no device now.");
    FOR_EACH (row, rows->shown)
        exposition_sample(out, row->labels, row->pending);
}

static void write_times(Exposition *out, const Rows *rows)
{
    exposition_family(out, "computed_request_duration_seconds", "histogram",
                      "Time from a successful request's arrival to its reply.");
    FOR_EACH (row, rows->shown)
        exposition_histogram(out, row->labels, &row->statistics->durations);
    exposition_family(out, "computed_queue_duration_seconds", "histogram",
                      "Time that a successful request waited for a plan and a device.");
    FOR_EACH (row, rows->shown)
        exposition_histogram(out, row->labels, &row->statistics->waits);
    exposition_family(out, "computed_compute_seconds_total", "counter",
                      "Time that successful requests spent in each phase of their work.");
    FOR_EACH (row, rows->shown) {
        static const char *const phases[] = {"input", "infer", "output"};
        Tally times[] = {row->statistics->input, row->statistics->infer, row->statistics->output};
        for (int i = 0; i < COUNT_OF(phases); i++)
            exposition_sample(out, exposition_label(out, row->labels, "phase", phases[i]),
                              (double)times[i].nanoseconds / SECOND);
    }
}

static int count_failed_loads(const Scrape *scrape)
{
    int count = 0;
    ListingList all = registry_list(scrape->arena, &scrape->daemon->registry,
                                    scrape->sees_all ? NOBODY : scrape->client, LIST_ALL);
    FOR_EACH (listing, all)
        count += (*listing)->origin == ORIGIN_MODEL_DIR && (*listing)->failure && !(*listing)->is_unloaded;
    return count;
}

void metrics_of_functions(const Scrape *scrape)
{
    Rows rows = list_rows(scrape);
    if (rows.shown.count > 0)
        count_pending(scrape, rows.shown.items, (size_t)rows.shown.count);
    write_counts(scrape->out, &rows);
    write_times(scrape->out, &rows);
    exposition_single(scrape->out, "computed_functions_failed", "gauge",
                      "Functions in model_dir whose latest load failed.", count_failed_loads(scrape));
    exposition_single(scrape->out, "computed_functions_left_out", "gauge",
                      "Functions beyond the most that these metrics list.", rows.left_out);
}
