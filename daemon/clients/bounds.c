#include "daemon/clients/bounds.h"

#include <inttypes.h>

/* A connection's worth, so that a short queue does not refuse a burst of calls that never wait. */
enum { SPARE_ARRIVALS = 256 };

Status bounds_check_arrival(const Client *client)
{
    int unread = atomic_load(&client->tab.unread_calls);
    if (unread < client->spec->max_queued + SPARE_ARRIVALS)
        return OK;
    return status_error(
        STATUS_RESOURCE_EXHAUSTED,
        "client \"%s\" has started %d calls without sending their requests; send fewer at once, "
        "or raise `max_queued`",
        client->name, unread);
}

static bool is_shared(const Config *config)
{
    return config->has_clients && (config->clients.count > 1 || config->clients.items[0].groups.count > 0);
}

Status bounds_check_queue(const ClientTable *table, const Client *client, int running)
{
    if (atomic_load(&client->work_in_flight) - running >= client->spec->max_queued)
        return status_error(
            STATUS_RESOURCE_EXHAUSTED,
            "client \"%s\" has %d requests waiting, which is its `max_queued`; send fewer at once",
            client->name, client->spec->max_queued);
    int64_t untaken = atomic_load(&client->tab.reply_bytes);
    if (untaken > table->config->limits.max_buffered / (is_shared(table->config) ? 2 : 1))
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "client \"%s\" has yet to take %" PRId64
                            " bytes of replies, which is over its part of limits.max_buffered",
                            client->name, untaken);
    return OK;
}

/* Each may have half of what the others leave, so some is always left for one that comes later. A client's
 * only request may have all that is free, or sharing would halve the largest that can be served. */
Status bounds_check_bytes(const ClientTable *table, const Client *client, int64_t own, int64_t all,
                          int64_t bytes)
{
    int64_t part = (table->config->limits.max_buffered - (all - own)) / 2;
    if (own == 0 || bytes <= part - own || !is_shared(table->config))
        return OK;
    return status_error(STATUS_RESOURCE_EXHAUSTED,
                        "the requests of client \"%s\" hold %" PRId64 " bytes, and this one's %" PRId64
                        " would pass its part of limits.max_buffered; send fewer at once",
                        client->name, own, bytes);
}
