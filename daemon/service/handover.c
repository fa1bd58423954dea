#include "daemon/service/handover.h"

#include "common/clock.h"
#include "daemon/service/wire.h"

/* It holds handles and not tensors, which may go before it is needed. */
typedef struct {
    KeptTable *table;
    const Tenant *client;
    LIST(const char *) handles;
} Handover;

static void take_back(void *context)
{
    const Handover *handover = context;
    FOR_EACH (handle, handover->handles) {
        KeptTensor *tensor = kept_find(handover->table, handover->client, *handle);
        if (tensor)
            kept_withdraw(tensor);
    }
}

void handover_publish(RpcCall *call, KeptTensor *const *tensors, int count)
{
    Arena *arena = rpc_call_arena(call);
    Handover *handover = NEW(arena, Handover);
    handover->client = &caller_of(call)->client->tenant;
    for (int i = 0; i < count; i++) {
        if (!tensors[i])
            continue;
        kept_publish(tensors[i]);
        handover->table = tensors[i]->table;
        LIST_PUSH(arena, handover->handles, arena_copy(arena, tensors[i]->handle, HANDLE_SIZE));
    }
    if (handover->handles.count > 0)
        rpc_call_set_undo(call, take_back, handover);
}

Compute__V1__KeptTensor *handover_describe(RpcCall *call, const KeptTensor *tensor)
{
    Arena *arena = rpc_call_arena(call);
    const Tensor *value = &tensor->value;
    Compute__V1__KeptTensor *message = wire_message(arena, &compute__v1__kept_tensor__descriptor);
    message->handle = arena_copy(arena, tensor->handle, HANDLE_SIZE);
    message->device = wire_text(view_name(&caller_of(call)->view, tensor->station->index));
    message->datatype = wire_text(dtype_wire_name(value->type));
    message->n_shape = (size_t)value->rank;
    message->shape = arena_copy(arena, value->shape, value->rank * sizeof *value->shape);
    message->bytes = (uint64_t)tensor->buffer.bytes;
    message->state = tensor->is_lost ? "lost" : "ready";
    int64_t left = tensor->expires_at - clock_now();
    message->seconds_left = left > 0 ? (double)left / SECOND : 0;
    return message;
}

double handover_lease_seconds(const KeptTable *table)
{
    return (double)table->limits->tensor_lease / SECOND;
}
