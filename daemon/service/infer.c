/* ModelInfer. */
#include "daemon/service/execution.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"

static void add_outputs(Arena *arena, const Execution *execution, Inference__ModelInferResponse *response)
{
    const Invocation *invocation = &execution->invocation;
    int count = invocation->outputs.count;
    WIRE_REPEAT(arena, response, outputs, &inference__model_infer_response__infer_output_tensor__descriptor,
                count);
    response->n_raw_output_contents = (size_t)count;
    response->raw_output_contents = NEW_ARRAY(arena, ProtobufCBinaryData, count);
    for (int i = 0; i < count; i++) {
        int place = invocation->outputs.items[i];
        Tensor tensor = execution_output(execution, place);
        Inference__ModelInferResponse__InferOutputTensor *output = response->outputs[i];
        output->name = utf8_for_reply(arena, invocation->function->signature.outputs.items[place].name);
        output->datatype = wire_text(dtype_wire_name(tensor.type));
        output->n_shape = (size_t)tensor.rank;
        output->shape = arena_copy(arena, tensor.shape, tensor.rank * sizeof *tensor.shape);
        response->raw_output_contents[i] = (ProtobufCBinaryData){(size_t)tensor_bytes(&tensor), tensor.data};
    }
}

static void reply_with_outputs(Execution *execution, const WorkerReply *reply)
{
    (void)reply;
    Arena *arena = rpc_call_arena(execution->call);
    const Invocation *invocation = &execution->invocation;
    Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    response.model_name = invocation->message->model_name;
    response.model_version = wire_text(invocation->version);
    response.id = invocation->message->id;
    WIRE_REPEAT(arena, &response, parameters, &inference__infer_parameter_entry__descriptor, 2);
    wire_set_string(arena, response.parameters[0], "device", execution_device(execution));
    wire_set_integer(arena, response.parameters[1], "compute_launches",
                     execution_plan(execution)->launches.count);
    add_outputs(arena, execution, &response);
    execution_reply(execution, &response.base);
}

Status handle_model_infer(void *context, RpcCall *call, const RpcMessage *request)
{
    Execution *execution = NEW(rpc_call_arena(call), Execution);
    *execution =
        (Execution){.daemon = context, .call = call, .on_ran = reply_with_outputs, .is_counted = true};
    execution_start(execution, request);
    return OK;
}
