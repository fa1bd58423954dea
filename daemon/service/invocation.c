#include "daemon/service/invocation.h"

#include "daemon/repository/batch_size.h"

Invocation invocation_for(Daemon *daemon, Caller *caller)
{
    return (Invocation){
        .caller = caller,
        .placement = {.view = &caller->view, .priority = caller->client->priority},
        .routes = {&daemon->loans, caller},
        .fuse = true,
        .automatic_schedule = true,
        .schedule.name = "schedule",
    };
}

void invocation_choose_function(Arena *arena, Daemon *daemon, const Listing *listing, Invocation *invocation)
{
    invocation->function = listing->function;
    invocation->signature = listing->function->signature;
    invocation->caller->function = arena_format(arena, "%s", listing->name);
    invocation->caller->is_public_function = listing->origin < ORIGIN_UPLOAD;
    invocation->placement.function = &listing->function->hash;
    invocation->placement.function_bytes = listing->function->snapshot->size;
    invocation->placement.times = listing->function->statistics.times;
    invocation->call = function_call(arena, listing->function);
    invocation->stored_schedules =
        registry_find_schedules(arena, &daemon->registry, invocation->caller->client, listing);
    invocation->version = arena_format(arena, "%s", listing->file.version);
    DeviceChoice allowed = listing->function->devices;
    invocation->placement.barred = placement_barred_devices(&daemon->fleet, allowed.cpus, allowed.gpus);
    invocation->hides_steps = listing_hides_steps(listing, invocation->caller->client);
}

Status invocation_permit_looking_inside(const Invocation *invocation)
{
    if (!invocation->hides_steps)
        return OK;
    return status_error(STATUS_PERMISSION_DENIED,
                        "%s has a step that your `models` do not allow, so you may only run it",
                        invocation->signature.name);
}

/* Whether its reply, or an error in it, could name them. */
static bool concerns_nodes(const Invocation *invocation)
{
    return invocation->gradients || invocation->logs_placement || invocation->checks_numerics ||
           invocation->guards || invocation->pins.count > 0 || invocation->schedule.size > 0;
}

Status invocation_read(Daemon *daemon, RpcCall *call, const RpcMessage *request, DataNeed need,
                       Invocation *out_invocation)
{
    Arena *arena = rpc_call_arena(call);
    const InferRequest *message = request->fields;
    *out_invocation = invocation_for(daemon, caller_of(call));
    out_invocation->message = message;
    const Listing *listing;
    const Client *caller = caller_of(call)->client;
    TRY(registry_find_ready(&daemon->registry, caller, message->model_name, message->model_version,
                            &listing));
    invocation_choose_function(arena, daemon, listing, out_invocation);
    TRY(invocation_read_parameters(arena, out_invocation));
    if (concerns_nodes(out_invocation))
        TRY(invocation_permit_looking_inside(out_invocation));
    TRY(invocation_find_handles(&daemon->fleet, out_invocation));
    TRY(invocation_read_inputs(arena, &request->raw, need, out_invocation));
    TRY(status_context(batch_size_check(listing->function->model, out_invocation->inputs,
                                        out_invocation->signature.inputs.count),
                       "%s", listing->name));
    bool has_rows = model_batches(listing->function->model) && out_invocation->signature.inputs.count > 0;
    out_invocation->rows = has_rows ? out_invocation->inputs[0].shape[0] : 1;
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
