#include <string.h>

#include "daemon/service/usage.h"
#include "daemon/watch/metrics.h"

typedef struct {
    const char *name, *type, *help;
    double (*measure)(const Station *station);
    enum { FOR_ALL, FOR_OVERSEERS, FOR_CARDS } audience; /* a card's UUID is for overseers too */
} Family;

static double is_down(const Station *station)
{
    return !station->is_drained && station->down_reason;
}

static double is_drained(const Station *station)
{
    return station->is_drained;
}

static double count_restarts(const Station *station)
{
    return (double)station->restarts;
}

static double memory_total(const Station *station)
{
    return (double)station->info.memory;
}

static double memory_used(const Station *station)
{
    return (double)station->memory_used;
}

static double card_memory_used(const Station *station)
{
    int64_t outside = usage_memory_outside(station);
    return (double)(station->memory_used + (outside > 0 ? outside : 0));
}

static double count_queued(const Station *station)
{
    return station->fleet->scheduler.devices[station->index].queued;
}

static const Family families[] = {
    {"computed_device_down", "gauge", "1 while a device is missing or broken.", is_down, FOR_ALL},
    {"computed_device_drained", "gauge", "1 from a device's drain until it is resumed.", is_drained, FOR_ALL},
    {"computed_device_busy_seconds_total", "counter", "Time that a device has been held.", usage_busy_seconds,
     FOR_ALL},
    {"computed_device_worker_restarts_total", "counter", "Times that a device's worker was replaced.",
     count_restarts, FOR_ALL},
    {"computed_device_memory_limit_bytes", "gauge", "The memory that a device may use.", memory_total,
     FOR_ALL},
    {"computed_device_memory_used_bytes", "gauge", "What the daemon holds on a device.", memory_used,
     FOR_ALL},
    {"computed_device_queued_requests", "gauge", "Requests that wait for a device.", count_queued,
     FOR_OVERSEERS},
    {"nv_gpu_memory_total_bytes", "gauge", "The memory of a card that the daemon may use.", memory_total,
     FOR_CARDS},
    {"nv_gpu_memory_used_bytes", "gauge", "What a card holds, for any program.", card_memory_used, FOR_CARDS},
};

static void write_family(const Scrape *scrape, const Family *family)
{
    Exposition *out = scrape->out;
    const DeviceView *view = &scrape->view;
    exposition_family(out, family->name, family->type, family->help);
    for (const VisibleDevice *item = view->items; item < view->items + view->count; item++) {
        const Station *station = scrape->daemon->fleet.stations[item->device];
        const char *labels = exposition_label(out, "", "device", item->name);
        if (family->audience != FOR_CARDS)
            exposition_sample(out, labels, family->measure(station));
        else if (strcmp(station->info.backend, "cuda") == 0 && !station->is_missing)
            exposition_sample(out, exposition_label(out, labels, "gpu_uuid", station->info.uuid),
                              family->measure(station));
    }
}

void metrics_of_devices(const Scrape *scrape)
{
    for (const Family *family = families; family < families + COUNT_OF(families); family++)
        if (family->audience == FOR_ALL || scrape->oversees)
            write_family(scrape, family);
    if (!scrape->oversees)
        return;
    const DeviceView *view = &scrape->view;
    exposition_family(scrape->out, "computed_device_run_duration_seconds", "histogram",
                      "Time that a successful request held its device.");
    for (const VisibleDevice *item = view->items; item < view->items + view->count; item++)
        exposition_histogram(scrape->out, exposition_label(scrape->out, "", "device", item->name),
                             &scrape->daemon->run_durations[item->device]);
}
