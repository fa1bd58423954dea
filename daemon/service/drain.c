/* Drain and Resume. Each takes effect at once, and is answered when its devices have settled. */
#include "common/log.h"
#include "daemon/daemon.h"
#include "daemon/service/devices.h"
#include "daemon/service/methods.h"

typedef struct {
    Fleet *fleet;
    RpcCall *call;
    DeviceSet devices;
    bool drains;
} Change;

static bool has_settled(const Station *station)
{
    if (station->state == STATION_DOWN)
        return station->down_reason || station->is_vacated;
    return !station->is_drained && station->state != STATION_STARTING && station->state != STATION_ENDING;
}

static Status check_device(const Change *change, const Station *station)
{
    const DeviceView *view = &caller_of(change->call)->view;
    const char *name = view_name(view, station->index);
    if (station->is_drained != change->drains)
        return status_error(STATUS_ABORTED, "%s was %s meanwhile", name,
                            change->drains ? "resumed" : "drained");
    if (!change->drains && station->down_reason && station->state == STATION_DOWN)
        return status_error(STATUS_UNAVAILABLE, "%s is down: %s", name, station_why_not_up(station, view));
    return OK;
}

static void reply(const Change *change)
{
    Compute__V1__DrainResponse drained = COMPUTE__V1__DRAIN_RESPONSE__INIT;
    Compute__V1__ResumeResponse resumed = COMPUTE__V1__RESUME_RESPONSE__INIT;
    drained.devices = resumed.devices =
        devices_describe(change->fleet, caller_of(change->call), change->devices, &drained.n_devices);
    resumed.n_devices = drained.n_devices;
    rpc_reply(change->call, change->drains ? &drained.base : &resumed.base);
}

static void answer_if_settled(const Change *change)
{
    Status failure = OK;
    bool is_settled = true;
    FOR_EACH_DEVICE (device, change->devices) {
        is_settled &= has_settled(change->fleet->stations[device]);
        if (!failure)
            failure = check_device(change, change->fleet->stations[device]);
    }
    if (failure)
        rpc_fail(change->call, failure);
    else if (is_settled)
        reply(change);
}

static void answer_settled(void *context)
{
    Daemon *daemon = context;
    for (Caller *caller = TAILQ_FIRST(&daemon->clients.calls), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        RpcHandler *handler = rpc_call_method(caller->call)->handle;
        if ((handler == handle_drain || handler == handle_resume) && rpc_call_owner(caller->call))
            answer_if_settled(rpc_call_owner(caller->call));
    }
}

/* The change itself stands. */
static void stop_waiting(void *owner)
{
    rpc_fail(((Change *)owner)->call, rpc_cancelled());
}

static Status change_devices(Daemon *daemon, RpcCall *call, const char *name, bool drains)
{
    const Caller *caller = caller_of(call);
    Change *change = NEW(rpc_call_arena(call), Change);
    *change = (Change){&daemon->fleet, call, view_find(&caller->view, name), drains};
    if (!change->devices)
        return view_refuse(&caller->view, name);
    FOR_EACH_DEVICE (device, change->devices) {
        Station *station = daemon->fleet.stations[device];
        log_info("%s %s %s", caller->client->name, drains ? "drains" : "resumes", station->name);
        if (!station->is_removed)
            (drains ? station_drain : station_resume)(station);
    }
    daemon->fleet.on_settled = answer_settled;
    daemon->fleet.settled_context = daemon;
    rpc_call_set_owner(call, change, stop_waiting);
    answer_settled(daemon);
    return OK;
}

Status handle_drain(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__DrainRequest *asked = request->fields;
    return change_devices(context, call, asked->device, true);
}

Status handle_resume(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__ResumeRequest *asked = request->fields;
    return change_devices(context, call, asked->device, false);
}
