/* Running a function, and reading its reply. */
#include "client/lib/run.h"

#include <string.h>

#include "client/lib/client.h"
#include "client/lib/request.h"
#include "client/lib/result.h"
#include "proto/parameters.h"

typedef Inference__ModelInferResponse Response;

enum { RAW_OUTPUTS_FIELD = 6 };

#define KIND(NAME) INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_##NAME##_PARAM

/* NULL unless the response has one of that kind, whose name is `prefix` and then `rest`. */
static const Inference__InferParameter *find_parameter(const Response *response, const char *prefix,
                                                       const char *rest,
                                                       Inference__InferParameter__ParameterChoiceCase kind)
{
    for (size_t index = 0; index < response->n_parameters; index++) {
        const Inference__InferParameterEntry *entry = response->parameters[index];
        if (entry->value && entry->value->parameter_choice_case == kind &&
            parameter_names(entry->key, prefix, rest))
            return entry->value;
    }
    return NULL;
}

static Status read_output(ComputeClient *client, const Response *response, size_t index, Bytes contents,
                          ComputeTensor *output)
{
    const Inference__ModelInferResponse__InferOutputTensor *header = response->outputs[index];
    output->value.name = header->name;
    TRY(result_read_type(&output->value, header->datatype, header->shape, header->n_shape));
    const Inference__InferParameter *handle =
        find_parameter(response, HANDLE_PARAMETER, header->name, KIND(STRING));
    const Inference__InferParameter *lease = find_parameter(response, LEASE_PARAMETER, "", KIND(DOUBLE));
    if (handle && lease) {
        output->handle = handle->string_param;
        leases_add(client_leases(client), output->handle, lease->double_param);
        return OK;
    }
    output->value.data = (void *)contents.data;
    if (tensor_bytes(&output->value) != (int64_t)contents.size)
        return status_error(STATUS_INTERNAL,
                            "output \"%s\" came with %zu bytes, which do not match its shape", header->name,
                            contents.size);
    return OK;
}

/* Takes apart lines of NODE=DEVICE where they lie. */
static void read_placement(char *lines, ComputeResult *result)
{
    for (char *line; (line = strsep(&lines, "\n"));) {
        char *equals = strrchr(line, '=');
        if (equals) {
            *equals = '\0';
            LIST_PUSH(&result->arena, result->nodes, (ResultNode){line, equals + 1});
        }
    }
}

Status run_read_response(ComputeClient *client, const Response *response, const RawField *raw,
                         ComputeResult *result)
{
    if ((size_t)raw->items.count != response->n_outputs)
        return status_error(STATUS_INTERNAL, "the reply has %zu outputs, but data for %zu",
                            response->n_outputs, (size_t)raw->items.count);
    const Inference__InferParameter *device = find_parameter(response, "device", "", KIND(STRING));
    const Inference__InferParameter *launches = find_parameter(response, "compute_launches", "", KIND(INT64));
    const Inference__InferParameter *placement =
        find_parameter(response, PLACEMENT_PARAMETER, "", KIND(STRING));
    if (placement && placement->string_param[0])
        read_placement(placement->string_param, result);
    if (device)
        result->device = device->string_param;
    if (launches)
        result->launches = launches->int64_param;
    result->output_count = response->n_outputs;
    result->outputs = NEW_ARRAY(&result->arena, ComputeTensor, response->n_outputs);
    for (size_t index = 0; index < response->n_outputs; index++)
        TRY(read_output(client, response, index, raw->items.items[index], &result->outputs[index]));
    return OK;
}

static Status run(ComputeClient *client, const ComputeRequest *request, ComputeResult *result)
{
    Inference__ModelInferRequest *message = NULL;
    void *response = NULL;
    TRY(request_to_message(&result->arena, request, SEND_ALL_DATA, &message));
    Rpc rpc = {METHOD_INFER, message, 1, &inference__model_infer_response__descriptor};
    RawField raw = {.number = RAW_OUTPUTS_FIELD};
    Status status = client_call_raw(client, &rpc, &raw, &result->arena, &response);
    result->block = raw.block;
    return status ? status : run_read_response(client, response, &raw, result);
}

ComputeError *compute_run(ComputeClient *client, const ComputeRequest *request, ComputeResult **out_result)
{
    ComputeResult *result = result_new();
    return result_finish(result, run(client, request, result), out_result);
}
