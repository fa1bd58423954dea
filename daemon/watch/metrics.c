/* GetMetrics, and the metrics of the daemon as a whole. */
#include "daemon/watch/metrics.h"

#include <stdio.h>
#include <sys/resource.h>

#include "common/clock.h"
#include "common/version.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "daemon/watch/ration.h"
#include "proto/compute.pb-c.h"

static void metrics_of_daemon(const Scrape *scrape)
{
    Exposition *out = scrape->out;
    const Daemon *daemon = scrape->daemon;
    exposition_family(out, "computed_build_info", "gauge", "Always 1, with the version as a label.");
    exposition_sample(out, exposition_label(out, "", "version", COMPUTED_VERSION), 1);
    exposition_single(out, "computed_ready", "gauge", "1 while the daemon is ready.",
                      daemon_is_ready(daemon));
    exposition_single(out, "computed_uptime_seconds", "gauge", "Time since the daemon started.",
                      (double)(clock_now() - daemon->started_at) / SECOND);
}

static void metrics_of_caches(const Scrape *scrape)
{
    Exposition *out = scrape->out;
    const CacheCounts *kernels = &scrape->daemon->compiles.counts;
    const PlanCache *plans = &scrape->daemon->plans;
    exposition_single(out, "computed_kernels_compiled_total", "counter",
                      "Kernels that went through a toolchain.", (double)kernels->kernels_compiled);
    exposition_single(out, "computed_kernel_cache_hits_total", "counter",
                      "Kernels of a new plan that were in the kernel cache.", (double)kernels->cache_hits);
    exposition_single(out, "computed_plans_compiled_total", "counter", "Plans that were made.",
                      (double)plans->plans_compiled);
    if (!scrape->oversees)
        return;
    exposition_single(out, "computed_plan_cache_hits_total", "counter",
                      "Requests served by a plan that was in memory.", (double)plans->hits);
    exposition_single(out, "computed_plan_cache_plans", "gauge", "Plans in memory.", plans->plan_count);
    exposition_single(out, "computed_plan_cache_bytes", "gauge", "Size of the plans in memory.",
                      (double)plans->bytes);
}

static void metrics_of_calls(const Scrape *scrape)
{
    Exposition *out = scrape->out;
    exposition_family(out, "computed_calls_failed_total", "counter",
                      "Calls of any kind but probes that failed or were refused.");
    for (StatusCode code = STATUS_CANCELLED; (int)code < STATUS_CODE_COUNT; code++)
        exposition_sample(out, exposition_label(out, "", "code", status_code_name(code)),
                          (double)atomic_load(&scrape->daemon->clients.audit.failures[code]));
    exposition_family(out, "computed_log_lines_dropped_total", "counter",
                      "Lines that were left out of the log, since they came too quickly.");
    for (RationKind kind = 0; kind < RATION_COUNT; kind++)
        exposition_sample(out, exposition_label(out, "", "kind", ration_name(kind)),
                          (double)ration_dropped(kind));
}

static void metrics_of_process(const Scrape *scrape)
{
    struct rusage usage;
    size_t resident;
    if (getrusage(RUSAGE_SELF, &usage) == 0)
        exposition_single(scrape->out, "process_cpu_seconds_total", "counter",
                          "Processor time of the daemon, without its workers and compiles.",
                          (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                              (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6);
    if (uv_resident_set_memory(&resident) == 0)
        exposition_single(scrape->out, "process_resident_memory_bytes", "gauge",
                          "Resident memory of the daemon, without its workers and compiles.",
                          (double)resident);
}

static DeviceView view_machine(const Fleet *fleet)
{
    DeviceView view = {0};
    for (int device = 0; device < fleet->count; device++) {
        if (fleet->stations[device]->is_removed)
            continue;
        VisibleDevice *item = &view.items[view.count++];
        item->device = (uint8_t)device;
        snprintf(item->name, sizeof item->name, "%s", fleet->stations[device]->name);
        view.set |= ONE_DEVICE(device);
    }
    return view;
}

Status handle_get_metrics(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    const Caller *caller = caller_of(call);
    Arena arena = {0};
    Exposition out = {.text.arena = &arena};
    Scrape scrape = {&arena, &out, context, caller->client,
                     .sees_all = caller->client->spec->sees_all_metrics};
    scrape.oversees = scrape.sees_all || caller->client->is_admin;
    scrape.view = scrape.sees_all ? view_machine(&scrape.daemon->fleet) : caller->view;

    metrics_of_daemon(&scrape);
    metrics_of_functions(&scrape);
    metrics_of_clients(&scrape);
    metrics_of_devices(&scrape);
    metrics_of_caches(&scrape);
    if (scrape.oversees) {
        metrics_of_calls(&scrape);
        metrics_of_process(&scrape);
    }
    Compute__V1__GetMetricsResponse response = COMPUTE__V1__GET_METRICS_RESPONSE__INIT;
    response.text = wire_text(text_string(&out.text));
    rpc_reply(call, &response.base);
    arena_free(&arena);
    return OK;
}
