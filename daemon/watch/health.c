#include "daemon/watch/health.h"

#include <string.h>

#include "common/clock.h"
#include "daemon/daemon.h"
#include "daemon/owned.h"
#include "daemon/service/methods.h"
#include "proto/health.pb-c.h"

#define STATE(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name
#define READING_TIME (2 * SECOND)

enum { MAX_READERS = 256, MAX_WATCHERS = 1024 };

typedef Grpc__Health__V1__HealthCheckResponse__ServingStatus State;

typedef struct {
    TAILQ_HEAD(, Probe) probes; /* the oldest first */
    int count;
} Probes;

typedef struct Probe {
    Health *health;
    RpcCall *call;
    Probes *list; /* or NULL */
    int64_t arrived_at;
    bool is_known, is_sending;
    State told;
    TAILQ_ENTRY(Probe) link;
} Probe;

struct Health {
    Arena arena;
    Daemon *daemon;
    Probes readers, watchers;
    Alarm *sweeper;
    uv_prepare_t lookout; /* runs before the loop sleeps, while there are watchers */
    bool was_ready, was_stopping;
};

/* ---- Calls ---- */

static void move_to(Probe *probe, Probes *list)
{
    if (probe->list) {
        TAILQ_REMOVE(&probe->list->probes, probe, link);
        probe->list->count--;
    }
    probe->list = list;
    if (list) {
        TAILQ_INSERT_TAIL(&list->probes, probe, link);
        list->count++;
    }
}

static void end_probe(Probe *probe, Status failure)
{
    move_to(probe, NULL);
    rpc_fail(probe->call, failure);
}

static void on_cancel(void *probe)
{
    end_probe(probe, rpc_cancelled());
}

static void end_slow_readers(void *context)
{
    Health *health = context;
    for (Probe *probe; (probe = TAILQ_FIRST(&health->readers.probes));) {
        int64_t wait = probe->arrived_at + READING_TIME - clock_now();
        if (wait > 0) {
            alarm_set(health->sweeper, wait);
            return;
        }
        end_probe(probe, status_error(STATUS_DEADLINE_EXCEEDED, "a probe's request must arrive within %d s",
                                      (int)(READING_TIME / SECOND)));
    }
}

/* Returns false while the request has yet to be read. When too many are waiting for theirs, it is not read at
 * all, and is taken to ask about the whole daemon. So no crowd can make a probe fail. */
static bool has_request(Health *health, RpcCall *call)
{
    Probe *probe = rpc_call_owner(call);
    if (probe) {
        move_to(probe, NULL);
        return true;
    }
    probe = NEW(rpc_call_arena(call), Probe);
    *probe = (Probe){health, call, .arrived_at = clock_now()};
    rpc_call_set_owner(call, probe, on_cancel);
    if (health->readers.count == MAX_READERS)
        return true;
    move_to(probe, &health->readers);
    if (!alarm_is_set(health->sweeper))
        alarm_set(health->sweeper, READING_TIME);
    rpc_call_read_next(call);
    return false;
}

static bool asks_of_known_service(RpcCall *call, const RpcMessage *request)
{
    const char *name =
        request ? ((const Grpc__Health__V1__HealthCheckRequest *)request->fields)->service : "";
    ServiceNames names = service_names(rpc_call_arena(call));
    FOR_EACH (known, names)
        if (strcmp(*known, name) == 0)
            return true;
    return !name[0];
}

static Grpc__Health__V1__HealthCheckResponse describe(const Daemon *daemon, bool is_known)
{
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    response.status = !is_known                 ? STATE(SERVICE_UNKNOWN)
                      : daemon_is_ready(daemon) ? STATE(SERVING)
                                                : STATE(NOT_SERVING);
    return response;
}

Status handle_health_check(void *context, RpcCall *call, const RpcMessage *request)
{
    const Daemon *daemon = context;
    if (!has_request(daemon->health, call))
        return OK;
    if (!asks_of_known_service(call, request))
        return status_error(STATUS_NOT_FOUND, "this server has no such service");
    Grpc__Health__V1__HealthCheckResponse response = describe(daemon, true);
    rpc_reply(call, &response.base);
    return OK;
}

/* ---- Watching ---- */

static void on_sent(void *owner);

/* A watch would keep the daemon from stopping, so it ends once it has been told. */
static void bring_up_to_date(Probe *probe)
{
    const Daemon *daemon = probe->health->daemon;
    if (probe->is_sending)
        return;
    Grpc__Health__V1__HealthCheckResponse response = describe(daemon, probe->is_known);
    probe->is_sending = response.status != probe->told;
    probe->told = response.status;
    Status failure = probe->is_sending  ? rpc_call_send(probe->call, &response.base, on_sent)
                     : daemon->stopping ? status_error(STATUS_UNAVAILABLE, "the daemon is stopping")
                                        : OK;
    if (failure)
        end_probe(probe, failure);
}

static void on_sent(void *owner)
{
    Probe *probe = owner;
    probe->is_sending = false;
    bring_up_to_date(probe);
}

static void look_out(uv_prepare_t *lookout)
{
    Health *health = lookout->data;
    bool is_ready = daemon_is_ready(health->daemon), is_stopping = health->daemon->stopping;
    bool has_changed = is_ready != health->was_ready || is_stopping != health->was_stopping;
    health->was_ready = is_ready;
    health->was_stopping = is_stopping;
    for (Probe *probe = TAILQ_FIRST(&health->watchers.probes), *next; probe && has_changed; probe = next) {
        next = TAILQ_NEXT(probe, link);
        bring_up_to_date(probe);
    }
    if (health->watchers.count == 0)
        uv_prepare_stop(lookout);
}

Status handle_health_watch(void *context, RpcCall *call, const RpcMessage *request)
{
    Health *health = ((Daemon *)context)->health;
    if (!has_request(health, call))
        return OK;
    if (health->watchers.count == MAX_WATCHERS)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "%d calls are watching already; use Check",
                            MAX_WATCHERS);
    Probe *probe = rpc_call_owner(call);
    probe->is_known = asks_of_known_service(call, request);
    look_out(&health->lookout);
    move_to(probe, &health->watchers);
    uv_prepare_start(&health->lookout, look_out);
    bring_up_to_date(probe);
    return OK;
}

/* ---- The service ---- */

Health *health_open(Daemon *daemon)
{
    Health *health = NEW_OWNED(Health);
    health->daemon = daemon;
    TAILQ_INIT(&health->readers.probes);
    TAILQ_INIT(&health->watchers.probes);
    health->sweeper = alarm_create(&daemon->loop, end_slow_readers, health);
    uv_prepare_init(&daemon->loop, &health->lookout);
    health->lookout.data = health;
    return health;
}

static void on_closed(uv_handle_t *lookout)
{
    owned_free((Health *)lookout->data);
}

void health_close(Health *health)
{
    if (!health)
        return;
    alarm_free(health->sweeper);
    uv_close((uv_handle_t *)&health->lookout, on_closed);
}
