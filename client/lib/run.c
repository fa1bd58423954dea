/* Running a function, and reading its result. */
#include <string.h>

#include "client/lib/client.h"
#include "client/lib/error.h"
#include "client/lib/request.h"
#include "common/tensor.h"

struct ComputeTensor {
    Tensor value;
};

struct ComputeResult {
    Arena arena; /* holds the result itself, and the response that it points into */
    const char *device;
    int64_t launches;
    size_t output_count;
    ComputeTensor *outputs;
};

static Status read_output(const Inference__ModelInferResponse__InferOutputTensor *header,
                          ProtobufCBinaryData contents, Tensor *output)
{
    if (!dtype_from_wire_name(header->datatype, &output->type) || header->n_shape > MAX_RANK)
        return status_error(STATUS_UNIMPLEMENTED,
                            "output \"%s\" is %s of rank %zu, which this client cannot hold", header->name,
                            header->datatype, header->n_shape);
    output->name = header->name;
    output->rank = (int)header->n_shape;
    for (int axis = 0; axis < output->rank; axis++)
        output->shape[axis] = header->shape[axis];
    output->data = contents.data;
    if (tensor_bytes(output) != (int64_t)contents.len)
        return status_error(STATUS_INTERNAL,
                            "output \"%s\" came with %zu bytes, which do not match its shape", header->name,
                            contents.len);
    return OK;
}

static void read_parameter(const Inference__InferParameterEntry *entry, ComputeResult *result)
{
    if (!entry->value)
        return;
    Inference__InferParameter__ParameterChoiceCase kind = entry->value->parameter_choice_case;
    if (kind == INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM && !strcmp(entry->key, "device"))
        result->device = entry->value->string_param;
    if (kind == INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM &&
        !strcmp(entry->key, "compute_launches"))
        result->launches = entry->value->int64_param;
}

static Status read_response(Arena *arena, const Inference__ModelInferResponse *response,
                            ComputeResult *result)
{
    if (response->n_raw_output_contents != response->n_outputs)
        return status_error(STATUS_INTERNAL, "the reply has %zu outputs, but data for %zu",
                            response->n_outputs, response->n_raw_output_contents);
    result->device = "";
    for (size_t index = 0; index < response->n_parameters; index++)
        read_parameter(response->parameters[index], result);
    result->output_count = response->n_outputs;
    result->outputs = NEW_ARRAY(arena, ComputeTensor, response->n_outputs);
    for (size_t index = 0; index < response->n_outputs; index++)
        TRY(read_output(response->outputs[index], response->raw_output_contents[index],
                        &result->outputs[index].value));
    return OK;
}

static Status run(Arena *arena, ComputeClient *client, const ComputeRequest *request, ComputeResult *result)
{
    Inference__ModelInferRequest *message = NULL;
    void *response = NULL;
    TRY(request_to_message(arena, request, SEND_ALL_DATA, &message));
    TRY(client_call(client, &(Rpc){METHOD_INFER, message, 1, &inference__model_infer_response__descriptor},
                    arena, &response));
    return read_response(arena, response, result);
}

ComputeError *compute_run(ComputeClient *client, const ComputeRequest *request, ComputeResult **out_result)
{
    Arena arena = {0};
    ComputeResult *result = NEW(&arena, ComputeResult);
    Status status = run(&arena, client, request, result);
    result->arena = arena;
    if (status)
        compute_result_free(result);
    *out_result = status ? NULL : result;
    return error_from_status(status);
}

void compute_result_free(ComputeResult *result)
{
    if (!result)
        return;
    Arena arena = result->arena;
    arena_free(&arena);
}

const char *compute_result_device(const ComputeResult *result)
{
    return result->device;
}

int64_t compute_result_launches(const ComputeResult *result)
{
    return result->launches;
}

size_t compute_result_output_count(const ComputeResult *result)
{
    return result->output_count;
}

const ComputeTensor *compute_result_output(const ComputeResult *result, size_t index)
{
    return index < result->output_count ? &result->outputs[index] : NULL;
}

const ComputeTensor *compute_result_find(const ComputeResult *result, const char *name)
{
    for (size_t index = 0; index < result->output_count; index++)
        if (!strcmp(result->outputs[index].value.name, name))
            return &result->outputs[index];
    return NULL;
}

const char *compute_tensor_name(const ComputeTensor *tensor)
{
    return tensor->value.name;
}

const char *compute_tensor_type(const ComputeTensor *tensor)
{
    return dtype_name(tensor->value.type);
}

int compute_tensor_rank(const ComputeTensor *tensor)
{
    return tensor->value.rank;
}

const int64_t *compute_tensor_shape(const ComputeTensor *tensor)
{
    return tensor->value.shape;
}

size_t compute_tensor_bytes(const ComputeTensor *tensor)
{
    return (size_t)tensor_bytes(&tensor->value);
}

const void *compute_tensor_data(const ComputeTensor *tensor)
{
    return tensor->value.data;
}
