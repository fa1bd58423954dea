/* ModelInfer. */
#include "daemon/service/infer.h"

#include "daemon/service/ferry.h"
#include "daemon/service/handover.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "proto/parameters.h"

typedef Inference__ModelInferResponse__InferOutputTensor WireOutput;

static void describe_output(Arena *arena, const char *datatype, int rank, const int64_t *shape,
                            WireOutput *output)
{
    output->datatype = wire_text(datatype);
    output->n_shape = (size_t)rank;
    output->shape = arena_copy(arena, shape, rank * sizeof *shape);
}

/* Gives its raw contents, which are empty if it is kept or in shared memory. */
static ProtobufCBinaryData add_output(Arena *arena, const Execution *execution, int place, WireOutput *output)
{
    const Route *route = routes_find_output(&execution->invocation.routes, place);
    output->name = utf8_for_reply(arena, execution->invocation.signature.outputs.items[place].name);
    if (route && route->classes) {
        const Classes *classes = ferry_classes(execution, route);
        describe_output(arena, "BYTES", classes->rank, classes->shape, output);
        return (ProtobufCBinaryData){classes->strings.size, (uint8_t *)classes->strings.data};
    }
    Tensor tensor = execution_output(execution, place);
    describe_output(arena, dtype_wire_name(tensor.type), tensor.rank, tensor.shape, output);
    if (route || !tensor.data)
        return (ProtobufCBinaryData){0};
    return (ProtobufCBinaryData){(size_t)tensor_bytes(&tensor), tensor.data};
}

static void add_outputs(Arena *arena, const Execution *execution, Inference__ModelInferResponse *response)
{
    const Invocation *invocation = &execution->invocation;
    int count = invocation->outputs.count;
    WIRE_REPEAT(arena, response, outputs, &inference__model_infer_response__infer_output_tensor__descriptor,
                count);
    response->n_raw_output_contents = (size_t)count;
    response->raw_output_contents = NEW_ARRAY(arena, ProtobufCBinaryData, count);
    for (int i = 0; i < count; i++)
        response->raw_output_contents[i] =
            add_output(arena, execution, invocation->outputs.items[i], response->outputs[i]);
}

static void add_parameters(Arena *arena, const Execution *execution, Inference__ModelInferResponse *response)
{
    const Program *program = execution_program(execution);
    bool logs_placement = execution->invocation.logs_placement;
    int kept_count = 0;
    FOR_EACH (place, execution->invocation.outputs)
        kept_count += execution_kept_output(execution, *place) != NULL;
    WIRE_REPEAT(arena, response, parameters, &inference__infer_parameter_entry__descriptor,
                2 + logs_placement + (kept_count ? 1 + kept_count : 0));
    Inference__InferParameterEntry **entry = response->parameters;
    wire_set_string(arena, *entry++, "device", execution_device(execution));
    wire_set_integer(arena, *entry++, "compute_launches", execution_launches(execution));
    if (logs_placement)
        wire_set_string(
            arena, *entry++, PLACEMENT_PARAMETER,
            sites_describe(arena, execution->sites, execution->invocation.placement.view, program));
    if (kept_count == 0)
        return;
    wire_set_double(arena, *entry++, LEASE_PARAMETER, handover_lease_seconds(&execution->daemon->fleet.kept));
    for (size_t i = 0; i < response->n_outputs; i++) {
        const KeptTensor *kept = execution_kept_output(execution, execution->invocation.outputs.items[i]);
        if (kept)
            wire_set_string(arena, *entry++,
                            arena_format(arena, HANDLE_PARAMETER "%s", response->outputs[i]->name),
                            kept->handle);
    }
}

Inference__ModelInferResponse infer_response(const Execution *execution)
{
    Arena *arena = rpc_call_arena(execution->call);
    const Invocation *invocation = &execution->invocation;
    Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    response.model_name = invocation->message->model_name;
    response.model_version = wire_text(invocation->version);
    response.id = invocation->message->id;
    add_outputs(arena, execution, &response);
    add_parameters(arena, execution, &response);
    return response;
}

static void answer(Execution *execution, Status failure)
{
    if (failure) {
        execution_fail(execution, failure);
        return;
    }
    Inference__ModelInferResponse response = infer_response(execution);
    execution_keep_outputs(execution);
    execution_reply(execution, &response.base);
}

static void reply_with_outputs(Execution *execution, const WorkerReply *reply)
{
    (void)reply;
    if (execution->invocation.routes.outputs.count)
        ferry_outputs(execution, answer);
    else
        answer(execution, OK);
}

Status handle_model_infer(void *context, RpcCall *call, const RpcMessage *request)
{
    Execution *execution = NEW(rpc_call_arena(call), Execution);
    *execution = (Execution){
        .daemon = context, .call = call, .on_ran = reply_with_outputs, .is_counted = true, .may_batch = true};
    execution_start(execution, request);
    return OK;
}
