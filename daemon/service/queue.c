/* ListQueue and Cancel. A client reaches its own requests, and an admin everyone's. */
#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/daemon.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "proto/compute.pb-c.h"

typedef LIST(Caller *) Callers;

/* Calls that only ask about something are left out. */
static Callers find_requests(const Daemon *daemon, const Caller *asker)
{
    Callers found = {0};
    Caller *caller;
    TAILQ_FOREACH(caller, &daemon->clients.calls, link)
    if ((caller->function || caller->run) && client_oversees(asker->client, caller->client))
        LIST_PUSH(rpc_call_arena(asker->call), found, caller);
    return found;
}

static const char *state_of(const Run *run)
{
    static const char *const names[] = {[JOB_IDLE] = "compiling",
                                        [JOB_QUEUED] = "queued",
                                        [JOB_RUNNING] = "running",
                                        [JOB_PAUSED] = "paused"};
    return names[run ? run->job.state : JOB_IDLE];
}

static const char *device_of(const Run *run, const DeviceView *view)
{
    if (!run || run->job.state == JOB_IDLE)
        return "";
    DeviceSet devices = run->job.state == JOB_QUEUED ? run->job.allowed : ONE_DEVICE(run->job.device);
    return __builtin_popcountll(devices) == 1 && devices & view->set
               ? view_name(view, __builtin_ctzll(devices))
               : "";
}

static void describe_request(const Caller *asker, const Caller *caller,
                             Compute__V1__ListQueueResponse__Request *message)
{
    Arena *arena = rpc_call_arena(asker->call);
    message->id = caller->id;
    message->client = utf8_for_reply(arena, caller->client->name);
    message->function = utf8_for_reply(arena, caller->function ? caller->function : "");
    message->state = wire_text(caller->is_idle ? "idle" : state_of(caller->run));
    message->device = wire_text(device_of(caller->run, &asker->view));
    message->priority =
        wire_text(priority_name(caller->run ? caller->run->priority : caller->client->priority));
    message->age_seconds = (double)(clock_now() - caller->arrived_at) / SECOND;
}

Status handle_list_queue(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    const Caller *asker = caller_of(call);
    Callers callers = find_requests(context, asker);
    Compute__V1__ListQueueResponse response = COMPUTE__V1__LIST_QUEUE_RESPONSE__INIT;
    WIRE_REPEAT(rpc_call_arena(call), &response, requests,
                &compute__v1__list_queue_response__request__descriptor, callers.count);
    for (int i = 0; i < callers.count; i++)
        describe_request(asker, callers.items[i], response.requests[i]);
    rpc_reply(call, &response.base);
    return OK;
}

Status handle_cancel(void *context, RpcCall *call, const RpcMessage *request)
{
    const Daemon *daemon = context;
    const Compute__V1__CancelRequest *asked = request->fields;
    const Caller *asker = caller_of(call);
    if (!asked->id == !asked->client[0])
        return status_error(STATUS_INVALID_ARGUMENT, "give either a request's id or a client's name");
    const Client *client = asked->id ? NULL : client_table_find(&daemon->clients, asked->client);
    if (!asked->id && !(client && client->spec && client_oversees(asker->client, client)))
        return status_error(STATUS_NOT_FOUND, "no client \"%s\" (`computectl clients` lists them)",
                            asked->client);

    Compute__V1__CancelResponse response = COMPUTE__V1__CANCEL_RESPONSE__INIT;
    Callers callers = find_requests(daemon, asker);
    FOR_EACH (caller, callers) {
        if ((*caller)->id != asked->id && (*caller)->client != client)
            continue;
        caller_abort(*caller, status_error(STATUS_CANCELLED, "%s cancelled the request",
                                           (*caller)->client == asker->client ? "you" : "an admin"));
        response.cancelled++;
    }
    if (asked->id && !response.cancelled)
        return status_error(STATUS_NOT_FOUND, "no request %" PRIu64 " (`computectl queue` lists them)",
                            asked->id);
    log_info("%s cancels requests: %" PRIu32, asker->client->name, response.cancelled);
    rpc_reply(call, &response.base);
    return OK;
}
