/* GetTensor, FreeTensor, RenewTensors and ListTensors. */
#include <inttypes.h>

#include "daemon/daemon.h"
#include "daemon/service/handover.h"
#include "daemon/service/methods.h"

enum { LARGEST_GET = 1 << 30 };

typedef struct {
    Fleet *fleet;
    RpcCall *call;
    KeptTensor *tensor;
    Region *region;
    Run run;
} Get;

static KeptTable *table_of(void *daemon)
{
    return &((Daemon *)daemon)->fleet.kept;
}

static Tenant *tenant_of(RpcCall *call)
{
    return &caller_of(call)->client->tenant;
}

static void end_get(void *owner, Status failure, const WorkerReply *reply)
{
    (void)reply;
    Get get = *(Get *)owner; /* ending the call frees it */
    if (failure) {
        rpc_fail(get.call, failure);
    } else {
        Compute__V1__GetTensorResponse response = COMPUTE__V1__GET_TENSOR_RESPONSE__INIT;
        response.tensor = handover_describe(get.call, get.tensor);
        response.data = (ProtobufCBinaryData){(size_t)get.run.copy.bytes, get.region->memory.data};
        rpc_reply(get.call, &response.base);
    }
    fleet_give_back(get.fleet, get.region);
    kept_release(get.tensor);
}

static void cancel_get(void *owner)
{
    Get *get = owner;
    fleet_cancel(get->fleet, &get->run, rpc_cancelled());
}

static Status read_range(const Compute__V1__GetTensorRequest *asked, CopyCommand *copy)
{
    uint64_t size = (uint64_t)copy->buffer.bytes;
    if (asked->offset > size)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "expected an offset of at most %" PRIu64 ", got %" PRIu64, size, asked->offset);
    uint64_t left = size - asked->offset;
    copy->offset = (int64_t)asked->offset;
    copy->bytes = (int64_t)(asked->max_bytes && asked->max_bytes < left ? asked->max_bytes : left);
    if (copy->bytes > LARGEST_GET)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "one call gets at most %d bytes, and this asks for %" PRId64
                            "; get it in parts, with `offset` and `max_bytes`",
                            LARGEST_GET, copy->bytes);
    return OK;
}

Status handle_get_tensor(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__GetTensorRequest *asked = request->fields;
    Get *get = NEW(rpc_call_arena(call), Get);
    *get = (Get){.fleet = &((Daemon *)context)->fleet, .call = call};
    caller_start_run(caller_of(call), &get->run);
    get->run.done = end_get;
    get->run.owner = get;
    CopyCommand *copy = &get->run.copy;
    TRY(kept_look_up(table_of(context), tenant_of(call), &caller_of(call)->view, asked->handle,
                     &get->tensor));
    copy->buffer = get->tensor->buffer;
    TRY(read_range(asked, copy));
    TRY(caller_take_region(caller_of(call), copy->bytes, &get->region));
    copy->region = get->region;

    kept_retain(get->tensor);
    rpc_call_set_owner(call, get, cancel_get);
    Status failure = fleet_submit(get->fleet, &get->run, ONE_DEVICE(get->tensor->station->index));
    if (failure)
        end_get(get, failure, NULL);
    return OK;
}

static const char *handle_to_free(const Compute__V1__FreeTensorRequest *asked, size_t place)
{
    return place == 0 ? asked->handle : asked->more_handles[place - 1];
}

Status handle_free_tensor(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__FreeTensorRequest *asked = request->fields;
    for (size_t i = 0; i <= asked->n_more_handles; i++)
        if (!kept_find(table_of(context), tenant_of(call), handle_to_free(asked, i)))
            return kept_not_found(handle_to_free(asked, i));
    for (size_t i = 0; i <= asked->n_more_handles; i++) {
        KeptTensor *tensor = kept_find(table_of(context), tenant_of(call), handle_to_free(asked, i));
        if (tensor) /* unless it was named twice */
            kept_withdraw(tensor);
    }
    Compute__V1__FreeTensorResponse response = COMPUTE__V1__FREE_TENSOR_RESPONSE__INIT;
    rpc_reply(call, &response.base);
    return OK;
}

Status handle_renew_tensors(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__RenewTensorsRequest *asked = request->fields;
    Arena *arena = rpc_call_arena(call);
    Compute__V1__RenewTensorsResponse response = COMPUTE__V1__RENEW_TENSORS_RESPONSE__INIT;
    response.lease_seconds = handover_lease_seconds(table_of(context));
    response.not_found = NEW_ARRAY(arena, char *, asked->n_handles);
    for (size_t i = 0; i < asked->n_handles; i++) {
        KeptTensor *tensor = kept_find(table_of(context), tenant_of(call), asked->handles[i]);
        if (tensor)
            kept_renew(tensor);
        else
            response.not_found[response.n_not_found++] = asked->handles[i];
    }
    rpc_reply(call, &response.base);
    return OK;
}

Status handle_list_tensors(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    const KeptTable *table = table_of(context);
    Arena *arena = rpc_call_arena(call);
    Compute__V1__ListTensorsResponse response = COMPUTE__V1__LIST_TENSORS_RESPONSE__INIT;
    response.tensors = NEW_ARRAY(arena, Compute__V1__KeptTensor *, table->count);
    for (const KeptTensor *tensor = TAILQ_FIRST(&table->leases); tensor; tensor = TAILQ_NEXT(tensor, link))
        if (tensor->client == tenant_of(call) &&
            caller_of(call)->view.set & ONE_DEVICE(tensor->station->index))
            response.tensors[response.n_tensors++] = handover_describe(call, tensor);
    rpc_reply(call, &response.base);
    return OK;
}
