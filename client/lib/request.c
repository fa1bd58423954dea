#include "client/lib/request.h"

#include <string.h>

#include "client/lib/error.h"
#include "proto/parameters.h"

/* See ExplainRequest in proto/compute.proto. */
enum { LARGEST_DECIDING_INPUT = 512 };

typedef struct {
    char *name;
    Inference__InferParameter value;
    /* Reused, so that a request does not grow when it is given a new handle for each step of a loop. */
    char *text;
    size_t text_size;
} Parameter;

struct ComputeRequest {
    Arena arena; /* holds the request itself */
    char *function;
    LIST(Tensor) inputs;
    Tensor labels;
    LIST(Parameter) parameters;
};

static char *keep_string(ComputeRequest *request, const char *text)
{
    return arena_string(&request->arena, text, strlen(text));
}

ComputeRequest *compute_request_new(const char *function)
{
    Arena arena = {0};
    ComputeRequest *request = NEW(&arena, ComputeRequest);
    request->arena = arena;
    request->function = keep_string(request, function);
    return request;
}

void compute_request_free(ComputeRequest *request)
{
    if (!request)
        return;
    Arena arena = request->arena;
    arena_free(&arena);
}

Status request_describe_tensor(Tensor *tensor, const char *type, int rank, const int64_t *shape)
{
    if (!dtype_from_name(type, &tensor->type))
        return status_error(STATUS_INVALID_ARGUMENT, "no type \"%s\"; expected such as f32, i64 or bool",
                            type);
    if (rank < 0 || rank > MAX_RANK)
        return status_error(STATUS_INVALID_ARGUMENT, "expected a rank from 0 to %d, got %d", MAX_RANK, rank);
    tensor->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        tensor->shape[axis] = shape[axis];
    if (tensor_bytes(tensor) < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "a size is negative, or the sizes are too large");
    return OK;
}

/* An input has either data or a handle, so giving it one takes the other away. */
static void remove_data(ComputeRequest *request, const char *name)
{
    for (int index = 0; index < request->inputs.count; index++)
        if (!strcmp(request->inputs.items[index].name, name))
            request->inputs.items[index] = request->inputs.items[--request->inputs.count];
}

static void remove_handle(ComputeRequest *request, const char *name)
{
    for (int index = 0; index < request->parameters.count; index++)
        if (parameter_names(request->parameters.items[index].name, HANDLE_PARAMETER, name))
            request->parameters.items[index] = request->parameters.items[--request->parameters.count];
}

ComputeError *compute_request_set_input(ComputeRequest *request, const char *name, const char *type, int rank,
                                        const int64_t *shape, const void *data)
{
    Tensor input = {.data = (void *)data};
    Status status = request_describe_tensor(&input, type, rank, shape);
    if (status)
        return error_from_status(status_context(status, "input \"%s\"", name));
    remove_handle(request, name);
    FOR_EACH (earlier, request->inputs) {
        if (!strcmp(earlier->name, name)) {
            input.name = earlier->name;
            *earlier = input;
            return NULL;
        }
    }
    input.name = keep_string(request, name);
    LIST_PUSH(&request->arena, request->inputs, input);
    return NULL;
}

ComputeError *compute_request_set_labels(ComputeRequest *request, const char *type, int rank,
                                         const int64_t *shape, const void *data)
{
    Tensor labels = {.data = (void *)data};
    Status status = request_describe_tensor(&labels, type, rank, shape);
    if (!status)
        request->labels = labels;
    return error_from_status(status_context(status, "labels"));
}

const Tensor *request_labels(const ComputeRequest *request)
{
    return &request->labels;
}

/* Adds it if it is new. */
static Parameter *find_parameter(ComputeRequest *request, const char *name)
{
    int index = 0;
    while (index < request->parameters.count && strcmp(request->parameters.items[index].name, name) != 0)
        index++;
    if (index == request->parameters.count)
        LIST_PUSH(&request->arena, request->parameters,
                  {.name = keep_string(request, name), .value = INFERENCE__INFER_PARAMETER__INIT});
    return &request->parameters.items[index];
}

/* The value that stands under `name`, ready to be given a member of this kind. */
static Inference__InferParameter *parameter_slot(ComputeRequest *request, const char *name,
                                                 Inference__InferParameter__ParameterChoiceCase kind)
{
    Inference__InferParameter *value = &find_parameter(request, name)->value;
    value->parameter_choice_case = kind;
    return value;
}

void compute_request_set_bool(ComputeRequest *request, const char *name, bool value)
{
    parameter_slot(request, name, INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM)->bool_param =
        value;
}

void compute_request_set_integer(ComputeRequest *request, const char *name, int64_t value)
{
    parameter_slot(request, name, INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM)->int64_param =
        value;
}

void compute_request_set_float(ComputeRequest *request, const char *name, double value)
{
    parameter_slot(request, name, INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_DOUBLE_PARAM)->double_param =
        value;
}

void compute_request_set_string(ComputeRequest *request, const char *name, const char *value)
{
    Parameter *parameter = find_parameter(request, name);
    size_t size = strlen(value) + 1;
    if (!parameter->text || size > parameter->text_size) {
        parameter->text = arena_alloc(&request->arena, size);
        parameter->text_size = size;
    }
    parameter_slot(request, name, INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM)->string_param =
        memcpy(parameter->text, value, size);
}

void compute_request_set_kept_input(ComputeRequest *request, const char *name, const char *handle)
{
    Arena arena = {0};
    remove_data(request, name);
    compute_request_set_string(request, arena_format(&arena, HANDLE_PARAMETER "%s", name), handle);
    arena_free(&arena);
}

void compute_request_keep_output(ComputeRequest *request, const char *name, bool keep)
{
    Arena arena = {0};
    compute_request_set_bool(
        request, name ? arena_format(&arena, KEEP_ONE_PARAMETER "%s", name) : KEEP_ALL_PARAMETER, keep);
    arena_free(&arena);
}

void compute_request_add_gradient(ComputeRequest *request, const char *name)
{
    Arena arena = {0};
    const char *earlier = find_parameter(request, GRADIENTS_PARAMETER)->text;
    const char *separator = earlier && *earlier && earlier[strlen(earlier) - 1] != '\n' ? "\n" : "";
    compute_request_set_string(request, GRADIENTS_PARAMETER,
                               arena_format(&arena, "%s%s%s\n", earlier ? earlier : "", separator, name));
    arena_free(&arena);
}

static Inference__InferParameterEntry *parameter_message(Arena *arena, Parameter *parameter)
{
    Inference__InferParameterEntry *entry = NEW(arena, Inference__InferParameterEntry);
    inference__infer_parameter_entry__init(entry);
    entry->key = parameter->name;
    entry->value = &parameter->value;
    return entry;
}

static Status append_input(Arena *arena, Inference__ModelInferRequest *message, Tensor *input,
                           DataPolicy policy)
{
    size_t bytes = (size_t)tensor_bytes(input);
    if (policy == SEND_DECIDING_DATA && (!input->data || bytes > LARGEST_DECIDING_INPUT))
        bytes = 0;
    if (bytes && !input->data)
        return status_error(STATUS_INVALID_ARGUMENT, "input \"%s\" has no data", input->name);

    Inference__ModelInferRequest__InferInputTensor *tensor = arena_alloc(arena, sizeof *tensor);
    inference__model_infer_request__infer_input_tensor__init(tensor);
    tensor->name = (char *)input->name;
    tensor->datatype = (char *)dtype_wire_name(input->type);
    tensor->n_shape = (size_t)input->rank;
    tensor->shape = input->shape;
    message->inputs[message->n_inputs++] = tensor;
    message->raw_input_contents[message->n_raw_input_contents++] =
        (ProtobufCBinaryData){bytes, bytes ? input->data : (uint8_t *)""};
    return OK;
}

Status request_to_message(Arena *arena, const ComputeRequest *request, DataPolicy policy,
                          Inference__ModelInferRequest **out_message)
{
    Inference__ModelInferRequest *message = NEW(arena, Inference__ModelInferRequest);
    inference__model_infer_request__init(message);
    message->model_name = request->function;

    message->parameters = NEW_ARRAY(arena, Inference__InferParameterEntry *, request->parameters.count);
    FOR_EACH (parameter, request->parameters)
        message->parameters[message->n_parameters++] = parameter_message(arena, parameter);

    message->inputs =
        NEW_ARRAY(arena, Inference__ModelInferRequest__InferInputTensor *, request->inputs.count);
    message->raw_input_contents = NEW_ARRAY(arena, ProtobufCBinaryData, request->inputs.count);
    FOR_EACH (input, request->inputs)
        TRY(append_input(arena, message, input, policy));
    *out_message = message;
    return OK;
}
