#include "daemon/service/usage.h"
#include "daemon/watch/metrics.h"

typedef struct {
    const Client *client;
    const char *labels;
} Row;

typedef LIST(Row) Rows;

static void write_requests(Exposition *out, Rows rows, DeviceSet devices)
{
    exposition_family(out, "computed_client_requests_total", "counter",
                      "A client's calls that named a function, and those that found no room.");
    FOR_EACH (row, rows) {
        static const char *const outcomes[] = {"succeeded", "failed", "refused"};
        uint64_t counts[] = {row->client->requests_succeeded, row->client->requests_failed,
                             row->client->requests_refused};
        for (int i = 0; i < COUNT_OF(outcomes); i++)
            exposition_sample(out, exposition_label(out, row->labels, "outcome", outcomes[i]),
                              (double)counts[i]);
    }
    exposition_family(out, "computed_client_request_duration_seconds", "histogram",
                      "Time from the arrival of a client's successful request to its reply.");
    FOR_EACH (row, rows)
        exposition_histogram(out, row->labels, &row->client->durations);
    exposition_family(out, "computed_client_queued_requests", "gauge",
                      "A client's requests that wait for a device.");
    FOR_EACH (row, rows)
        exposition_sample(out, row->labels, usage_count_calls(row->client, JOB_QUEUED, devices));
    exposition_family(out, "computed_client_memory_limit_bytes", "gauge",
                      "A client's quota on each device, if it has one.");
    FOR_EACH (row, rows)
        if (row->client->tenant.memory_limit)
            exposition_sample(out, row->labels, (double)row->client->tenant.memory_limit);
}

static double memory_used(const Fleet *fleet, const Client *client, int device)
{
    return (double)fleet_memory_of(fleet, &client->tenant, device);
}

static void write_uses(const Scrape *scrape, Rows rows, double (*measure)(const Fleet *, const Client *, int))
{
    const DeviceView *view = &scrape->view;
    FOR_EACH (row, rows)
        for (const VisibleDevice *item = view->items; item < view->items + view->count; item++)
            if (row->client->devices.set & ONE_DEVICE(item->device))
                exposition_sample(scrape->out,
                                  exposition_label(scrape->out, row->labels, "device", item->name),
                                  measure(&scrape->daemon->fleet, row->client, item->device));
}

void metrics_of_clients(const Scrape *scrape)
{
    Exposition *out = scrape->out;
    Rows rows = {0};
    FOR_EACH (client, scrape->daemon->clients.clients)
        if ((*client)->spec && scrape_shows_client(scrape, *client))
            LIST_PUSH(scrape->arena, rows,
                      (Row){*client, exposition_label(out, "", "client", (*client)->name)});
    write_requests(out, rows, scrape->view.set);
    exposition_family(out, "computed_client_device_seconds_total", "counter",
                      "Time that a client has held a device.");
    write_uses(scrape, rows, usage_seconds);
    exposition_family(out, "computed_client_memory_bytes", "gauge", "What a client holds on a device now.");
    write_uses(scrape, rows, memory_used);
}
