#include "daemon/service/invocation.h"

Status invocation_read(Daemon *daemon, RpcCall *call, const RpcMessage *request, DataNeed need,
                       Invocation *out_invocation)
{
    Arena *arena = rpc_call_arena(call);
    const InferRequest *message = request->fields;
    *out_invocation = (Invocation){
        .caller = caller_of(call),
        .message = message,
        .placement = {.view = &caller_of(call)->view, .priority = caller_of(call)->client->priority},
        .routes = {&daemon->loans, caller_of(call)},
        .fuse = true,
        .automatic_schedule = true,
        .schedule.name = "schedule",
    };
    const Listing *listing;
    const Client *caller = caller_of(call)->client;
    TRY(registry_find_ready(&daemon->registry, caller, message->model_name, message->model_version,
                            &listing));
    out_invocation->function = listing->function;
    out_invocation->signature = listing->function->signature;
    out_invocation->caller->function = arena_format(arena, "%s", message->model_name);
    out_invocation->caller->is_public_function = listing->origin < ORIGIN_UPLOAD;
    out_invocation->placement.function = &listing->function->hash;
    out_invocation->placement.function_bytes = listing->function->snapshot->size;
    out_invocation->placement.times = listing->function->statistics.times;
    out_invocation->call = function_call(arena, listing->function);
    out_invocation->stored_schedules = registry_find_schedules(arena, &daemon->registry, caller, listing);
    out_invocation->version = arena_format(arena, "%s", listing->file.version);
    TRY(invocation_read_parameters(arena, out_invocation));
    TRY(invocation_find_handles(&daemon->fleet, out_invocation));
    TRY(invocation_read_inputs(arena, &request->raw, need, out_invocation));
    invocation_pass_attributes(arena, out_invocation);
    return invocation_read_outputs(arena, out_invocation);
}

Status invocation_unwrap(RpcCall *call, const RpcMessage *wrapper, RpcMessage *out_request)
{
    if (wrapper->raw.count != 1)
        return status_error(STATUS_INVALID_ARGUMENT, "expected one `call` in the request, got %d",
                            wrapper->raw.count);
    RpcMessageType type = {&inference__model_infer_request__descriptor, RAW_INPUTS_FIELD};
    return rpc_call_unpack(call, wrapper->raw.items[0], type, out_request);
}

CompileTask invocation_task(const Invocation *invocation, const char *backend, const Target *target)
{
    const Function *function = invocation->function;
    CompileRequest request = {
        .call = invocation->call,
        .target = *target,
        .schedule = invocation->schedule,
        .stored_schedules = invocation->stored_schedules,
        .checks_numerics = invocation->checks_numerics,
        .op_by_op = invocation->checks_numerics || !invocation->fuse,
        .mixes_precision = invocation->mixes_precision,
        .dumps = invocation->dumps,
        .dump_globs = invocation->dump_globs,
        .no_automatic_schedule = !invocation->automatic_schedule,
    };
    return (CompileTask){
        .kind = TASK_PLAN, .source = function->snapshot->memfd, .request = request, .backend = backend};
}
