/* Triton's calls that register shared memory. */
#include "daemon/daemon.h"
#include "daemon/service/methods.h"
#include "daemon/service/routes.h"
#include "daemon/service/wire.h"

/* A caller who is not local has no regions, and may list or unregister those. */
static LoanOwner owner_or_nobody(RpcCall *call)
{
    LoanOwner owner = {0};
    status_free(routes_find_owner(caller_of(call), &owner));
    return owner;
}

static void describe_loan(Arena *arena, const Loan *loan,
                          Inference__SystemSharedMemoryStatusResponse__RegionsEntry *entry)
{
    entry->key = wire_text(loan->name);
    entry->value =
        wire_message(arena, &inference__system_shared_memory_status_response__region_status__descriptor);
    entry->value->name = wire_text(loan->name);
    entry->value->key = wire_text(loan->key);
    entry->value->offset = (uint64_t)loan->offset;
    entry->value->byte_size = (uint64_t)loan->size;
}

Status handle_system_shared_memory_status(void *context, RpcCall *call, const RpcMessage *request)
{
    const Loans *loans = &((Daemon *)context)->loans;
    const Inference__SystemSharedMemoryStatusRequest *asked = request->fields;
    Arena *arena = rpc_call_arena(call);
    LoanOwner owner = owner_or_nobody(call);
    Loan *loan;
    if (asked->name[0])
        TRY(loans_find(loans, owner, asked->name, &loan));
    LIST(const Loan *) found = {0};
    for (loan = loans->first; loan; loan = loan->next)
        if (loan_matches(loan, owner, asked->name))
            LIST_PUSH(arena, found, loan);
    Inference__SystemSharedMemoryStatusResponse response =
        INFERENCE__SYSTEM_SHARED_MEMORY_STATUS_RESPONSE__INIT;
    WIRE_REPEAT(arena, &response, regions,
                &inference__system_shared_memory_status_response__regions_entry__descriptor, found.count);
    for (int i = 0; i < found.count; i++)
        describe_loan(arena, found.items[found.count - 1 - i], response.regions[i]);
    rpc_reply(call, &response.base);
    return OK;
}

static Status reply_with_empty(RpcCall *call, const ProtobufCMessageDescriptor *descriptor)
{
    rpc_reply(call, wire_message(rpc_call_arena(call), descriptor));
    return OK;
}

Status handle_system_shared_memory_register(void *context, RpcCall *call, const RpcMessage *request)
{
    const Inference__SystemSharedMemoryRegisterRequest *asked = request->fields;
    LoanOwner owner;
    TRY(routes_find_owner(caller_of(call), &owner));
    Status failure = loans_add(&((Daemon *)context)->loans, owner, asked->name, asked->key, asked->offset,
                               asked->byte_size);
    TRY(status_context(failure, "shared memory region \"%s\"", asked->name));
    return reply_with_empty(call, &inference__system_shared_memory_register_response__descriptor);
}

Status handle_system_shared_memory_unregister(void *context, RpcCall *call, const RpcMessage *request)
{
    const Inference__SystemSharedMemoryUnregisterRequest *asked = request->fields;
    loans_remove(&((Daemon *)context)->loans, owner_or_nobody(call), asked->name);
    return reply_with_empty(call, &inference__system_shared_memory_unregister_response__descriptor);
}

/* ---- CUDA's, which clients list and clear even when they use none ---- */

Status handle_cuda_shared_memory_status(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)context;
    (void)request;
    return reply_with_empty(call, &inference__cuda_shared_memory_status_response__descriptor);
}

Status handle_cuda_shared_memory_register(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)context;
    (void)call;
    (void)request;
    return status_error(STATUS_UNIMPLEMENTED,
                        "CUDA shared memory is not implemented; use system shared memory, "
                        "or keep tensors on the device with compute_keep");
}

Status handle_cuda_shared_memory_unregister(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)context;
    (void)request;
    return reply_with_empty(call, &inference__cuda_shared_memory_unregister_response__descriptor);
}
