/* One caller's reading of the metrics, which docs/monitoring.md lists. Private to this folder. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/watch/exposition.h"

typedef struct {
    Arena *arena;
    Exposition *out;
    const Daemon *daemon;
    const Client *client;
    bool sees_all;   /* its entry has `all_metrics` */
    bool oversees;   /* it has that, or is an admin */
    DeviceView view; /* the devices that it is shown */
} Scrape;

static inline bool scrape_shows_client(const Scrape *scrape, const Client *client)
{
    return scrape->oversees || client == scrape->client;
}

/* Each is in a file of its name. */
void metrics_of_functions(const Scrape *scrape);
void metrics_of_clients(const Scrape *scrape);
void metrics_of_devices(const Scrape *scrape);
