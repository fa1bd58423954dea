/* PutTensor. The parts gather in a window of shared memory, which is copied to the device each time that it
 * fills, so a tensor of any size takes little of limits.max_buffered and few turns in the queue. */
#include <inttypes.h>
#include <string.h>

#include "daemon/daemon.h"
#include "daemon/fleet/placement.h"
#include "daemon/service/handover.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"

enum { LARGEST_WINDOW = 16 << 20, WINDOWS_IN_BUFFER = 4 };

typedef struct {
    Fleet *fleet;
    RpcCall *call;
    KeptTensor *tensor;
    Region *window;
    int64_t window_bytes;
    int64_t copied, gathered; /* on the device, and in the window */
    RpcSpan rest;             /* of the latest part */
    bool is_whole;
    Run run;
} Put;

/* A reply frees the put, so this works from a copy. */
static void release(Put put)
{
    if (put.window)
        fleet_give_back(put.fleet, put.window);
    kept_release(put.tensor);
}

static void fail_if(Put *put, Status failure)
{
    if (!failure)
        return;
    release(*put);
    rpc_fail(put->call, failure);
}

static void on_cancel(void *owner)
{
    Put *put = owner;
    if (put->run.job.state == JOB_IDLE)
        fail_if(put, rpc_cancelled());
    else
        fleet_cancel(put->fleet, &put->run, rpc_cancelled());
}

static void reply(Put put)
{
    handover_publish(put.call, &put.tensor, 1);
    Compute__V1__PutTensorResponse response = COMPUTE__V1__PUT_TENSOR_RESPONSE__INIT;
    response.tensor = handover_describe(put.call, put.tensor);
    response.lease_seconds = handover_lease_seconds(&put.fleet->kept);
    rpc_reply(put.call, &response.base);
    release(put);
}

static Status gather(Put *put);

static void on_copied(void *owner, Status failure, const WorkerReply *worker_reply)
{
    (void)worker_reply;
    Put *put = owner;
    put->copied += put->gathered;
    put->gathered = 0;
    if (!failure && put->is_whole)
        reply(*put);
    else
        fail_if(put, failure ? failure : gather(put));
}

static Status copy_window(Put *put)
{
    caller_start_run(caller_of(put->call), &put->run);
    put->run.copy =
        (CopyCommand){put->tensor->buffer, put->window, put->copied, put->gathered, .to_device = true};
    put->run.done = on_copied;
    put->run.owner = put;
    return fleet_submit(put->fleet, &put->run, ONE_DEVICE(put->tensor->station->index));
}

static Status gather(Put *put)
{
    size_t room = (size_t)(put->window_bytes - put->gathered);
    size_t size = put->rest.size < room ? put->rest.size : room;
    rpc_span_take(&put->rest, size, (char *)put->window->memory.data + put->gathered);
    put->gathered += (int64_t)size;
    if (put->rest.size > 0)
        return copy_window(put);
    rpc_call_read_next(put->call);
    return OK;
}

static Status wrong_size(const Put *put, const char *qualifier, int64_t got)
{
    const char *type = tensor_type_string(rpc_call_arena(put->call), &put->tensor->value);
    return status_error(STATUS_INVALID_ARGUMENT, "expected %" PRId64 " bytes for %s, got %s%" PRId64,
                        put->tensor->buffer.bytes, type, qualifier, got);
}

static Status take_part(Put *put, const RpcSpans *data)
{
    /* Of a field that comes twice, protobuf keeps the last. */
    put->rest = data->count ? data->items[data->count - 1] : (RpcSpan){0};
    int64_t total = put->copied + put->gathered + (int64_t)put->rest.size;
    return total > put->tensor->buffer.bytes ? wrong_size(put, "at least ", total) : gather(put);
}

static Status finish(Put *put)
{
    KeptTensor *tensor = put->tensor;
    if (put->copied + put->gathered != tensor->buffer.bytes)
        return wrong_size(put, "", put->copied + put->gathered);
    if (tensor->value.data)
        memcpy(tensor->value.data, put->window->memory.data, (size_t)tensor->buffer.bytes);
    put->is_whole = true;
    return copy_window(put);
}

/* A small tensor always fits in one window. */
static int64_t choose_window_bytes(const Put *put)
{
    int64_t bytes = put->tensor->buffer.bytes, share = put->fleet->regions.limit / WINDOWS_IN_BUFFER + 1;
    int64_t most = share < LARGEST_WINDOW ? share : LARGEST_WINDOW;
    return put->tensor->value.data || bytes < most ? bytes : most;
}

static Status begin(Put *put, const RpcMessage *request)
{
    if (!request)
        return status_error(STATUS_INVALID_ARGUMENT, "the tensor has no parts");
    const Compute__V1__PutTensorRequest *first = request->fields;
    Tensor type = {0};
    Station *station;
    TRY(wire_read_type(first->datatype, first->shape, first->n_shape, &type));
    Caller *caller = caller_of(put->call);
    TRY(placement_choose_home(
        put->fleet, (Placement){.view = &caller->view, .name = first->device[0] ? first->device : NULL},
        &station));
    TRY(kept_create(&put->fleet->kept, &caller->client->tenant, station, &type, &put->tensor));
    put->window_bytes = choose_window_bytes(put);
    caller->home = ONE_DEVICE(station->index);
    TRY(caller_take_region(caller, put->window_bytes, &put->window));
    rpc_call_set_owner(put->call, put, on_cancel);
    return take_part(put, &request->raw);
}

Status handle_put_tensor(void *context, RpcCall *call, const RpcMessage *request)
{
    Put *put = rpc_call_owner(call);
    if (put) {
        fail_if(put, request ? take_part(put, &request->raw) : finish(put));
        return OK;
    }
    put = NEW(rpc_call_arena(call), Put);
    *put = (Put){.fleet = &((Daemon *)context)->fleet, .call = call};
    fail_if(put, begin(put, request));
    return OK;
}
